#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "pacing/types.h"

namespace penstock::pacing {

struct KeyRange {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;

  bool operator==(const KeyRange&) const = default;
};

// The keys known to be blocked, so that a search can skip them 64 at a time.
// Waking a key too soon is harmless: its gates are asked again.
class Resting {
 public:
  void rest(KeyRange keys, Seconds until);
  void wake(KeyRange keys);
  // Wakes the keys whose time has come, and says whether there were any.
  bool wake_due(Seconds now);
  Seconds next_alarm() const { return alarms_.empty() ? never : alarms_.front().at; }
  void clear();

  using Several = std::span<const Resting* const>;
  // The first key of `within`, from `cursor` round, that rests in none of `all`.
  static std::optional<std::uint32_t> next_awake(Several all, KeyRange within, std::uint32_t cursor);

  std::uint64_t lane = 0;  // whose it is; 0 for the pool's

 private:
  struct Alarm {
    Seconds at;
    KeyRange keys;
  };

  static bool later(const Alarm& left, const Alarm& right) { return left.at > right.at; }
  std::uint64_t word(std::uint32_t index) const;
  static std::optional<std::uint32_t> first_awake(Several all, KeyRange within);

  std::vector<std::uint64_t> words_;
  std::uint32_t first_word_ = 0;  // a lane pinned to one key of thousands stores one word
  std::vector<Alarm> alarms_;
};

}  // namespace penstock::pacing
