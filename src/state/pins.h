#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

namespace penstock::state {

// The hash of a resource's id or a session's name, and the account or key that it belongs to.
struct Pin {
  std::uint64_t name;
  std::uint64_t owner;
};

// Remembers at least the `kept` pins used last, and at most twice as many.
class Pins {
 public:
  static constexpr std::size_t kept = 200000;

  // 0 if it is not known.
  std::uint64_t owner_of(std::uint64_t name);
  void remember(Pin pin);
  // One that is stored already.
  void recall(Pin pin);
  void mark_all_unsaved();
  bool empty() const { return young_.empty() && old_.empty(); }

  std::vector<Pin> unsaved;

 private:
  std::unordered_map<std::uint64_t, std::uint64_t> young_;
  std::unordered_map<std::uint64_t, std::uint64_t> old_;
};

}  // namespace penstock::state
