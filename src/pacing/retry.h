#pragma once

#include <algorithm>
#include <cmath>

#include "pacing/types.h"

namespace penstock::pacing {

// Each counts the first try.
struct RetrySettings {
  int attempts = 3;
  int refusals = 10;
};

// `jitter` is drawn from [0, 1).
inline Seconds backoff_after_failure(int failures, double jitter) {
  return std::min(8.0, std::ldexp(0.1, std::min(failures, 16) - 1)) * (1 + jitter);
}

// The scheduler has already slowed down, so one refusal needs no pause. After more, the pauses let other calls do
// the probing, and add up to over a minute so that ten tries outlast a window of that length.
inline Seconds backoff_after_refusal(int refusals, double jitter) {
  return refusals < 2 ? 0 : std::min(60.0, std::ldexp(0.25, std::min(refusals, 16) - 2)) * (1 + jitter / 2);
}

// The scheduler waits out a pause that the provider names. A call that is refused even so steps aside a little later.
inline Seconds backoff_after_stated_pause(int refusals, double jitter) {
  return refusals < 4 ? 0 : backoff_after_refusal(refusals, jitter);
}

// Keeps retries of failed calls to a fraction of the calls that succeed, so that they cannot multiply an outage.
class RetryBudget {
 public:
  void on_success() { credit_ = std::min(most, credit_ + per_success); }

  bool try_spend(Seconds now) {
    credit_ = std::min(most, credit_ + (now - topped_up_) * per_second);
    topped_up_ = now;
    if (credit_ < 1) return false;
    credit_ -= 1;
    return true;
  }

 private:
  static constexpr double most = 20;
  static constexpr double per_success = 0.5;
  static constexpr double per_second = 1;

  double credit_ = most;
  Seconds topped_up_ = -never;
};

}  // namespace penstock::pacing
