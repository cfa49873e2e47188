#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

namespace penstock::pacing {

// An instant on a monotonic clock, or a span of it.
using Seconds = double;

inline constexpr Seconds never = std::numeric_limits<Seconds>::infinity();
inline constexpr double unlimited = std::numeric_limits<double>::infinity();
// Absorbs rounding, so that a gate which names an instant is open at that instant.
inline constexpr double epsilon = 1e-7;

enum class Priority : std::uint8_t { high, normal, low };
inline constexpr std::array<std::string_view, 3> priority_names{"high", "normal", "low"};

enum class Verdict : std::uint8_t { ok, throttled, quota_exhausted, key_invalid, overloaded, client_error, failed };
inline constexpr std::array<std::string_view, 7> verdict_names{
    "ok", "throttled", "quota_exhausted", "key_invalid", "overloaded", "client_error", "failed"};

// The provider turned the call away without working on it.
constexpr bool is_refusal(Verdict verdict) {
  return verdict == Verdict::throttled || verdict == Verdict::quota_exhausted || verdict == Verdict::key_invalid;
}

enum class Unit : std::uint8_t { requests, tokens, input_tokens, output_tokens };
inline constexpr std::array<std::string_view, 4> unit_names{"requests", "tokens", "input_tokens", "output_tokens"};

template <typename Enum, std::size_t N>
constexpr std::string_view name_of(Enum value, const std::array<std::string_view, N>& names) {
  return names[static_cast<std::size_t>(value)];
}

// What a call is expected to use.
struct Cost {
  double tokens = 0;
  double least_tokens = 0;  // the part of `tokens` that is no guess

  // Output is charged as it is produced, so it needs no more than a foot in the door.
  double in(Unit unit) const { return unit == Unit::requests || unit == Unit::output_tokens ? 1 : tokens; }
};

// What the provider says that a call used.
struct Usage {
  double input = 0;
  double output = 0;
};

// One allowance, as an answer's headers describe it.
struct Reading {
  std::uint64_t name = 0;  // tells two allowances of one unit apart
  Unit unit = Unit::requests;
  double remaining = 0;
  double limit = 0;              // 0: not stated
  std::optional<Seconds> reset;  // counted from the call's arrival or, if `absolute`, from the answer's
  bool absolute = false;
  Seconds grain = 0;   // the precision of `reset`
  Seconds window = 0;  // 0: not stated
};

// Whom a verdict is about. A partition is the call's model or resource, within its account.
enum class Blame : std::uint8_t { partition, account, key, request };

// What an answer teaches the scheduler.
struct Feedback {
  Verdict verdict = Verdict::ok;
  Blame blame = Blame::partition;
  bool unsure = false;  // the request may be at fault rather than the key
  std::optional<Seconds> wait;
  bool wait_is_reset = false;  // the provider named no wait; this is when a reading says that it will be full
  std::optional<double> quota_used;
  std::optional<double> quota_left;
  std::vector<Reading> readings;
};

// What one replica has learned from bare refusals, for those that have yet to meet any.
struct Lesson {
  std::uint64_t learner = 0;
  Seconds lasts = 0;
  double rate = 0;  // one of these two is 0
  double slots = 0;
};

// Why a call has to wait.
enum class Reason : std::uint8_t {
  none,
  stated_rate,
  stated_tokens,
  stated_concurrency,
  calendar_quota,
  leased_out,
  reported_limit,
  learned_rate,
  learned_concurrency,
  ramp,
  window,
  cooling,
  spent,
  invalid,
  disabled,
  too_large,
  queue_full,
  too_many_scopes,
  state_unavailable,
};

// Stable across processes and releases: ids built from these are stored.
constexpr std::uint64_t hash_of(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

constexpr std::uint64_t mix(std::uint64_t left, std::uint64_t right) {
  const std::uint64_t sum = (left ^ (left >> 31)) * 0x9e3779b97f4a7c15 + right;
  return (sum ^ (sum >> 29)) * 0xbf58476d1ce4e5b9;
}

}  // namespace penstock::pacing
