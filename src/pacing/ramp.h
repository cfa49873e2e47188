#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "pacing/gate.h"

namespace penstock::pacing {

// Opens a window while nothing is known. Refusals are fast and successes slow, so it grows by time, and only while
// it binds. It grows one call at a time, so that few are on their way when the first refusal comes back.
class Ramp {
 public:
  void restart(Seconds now, double window) {
    window_ = std::max(1.0, std::floor(window));
    grew_at_ = now;
  }

  Seconds opens_at(double in_flight, Seconds doubling) {
    if (in_flight < window_) return -never;
    binds_ = true;
    return grew_at_ + doubling * std::log2(1 + 1 / window_);
  }

  void take(Seconds now, double in_flight, Seconds doubling) {
    if (in_flight < window_) {
      // The time to the next step runs on while calls wait, though quick answers keep freeing places.
      if (in_flight + 1 >= window_ && !std::exchange(binds_, false)) grew_at_ = std::max(grew_at_, now - doubling / 4);
      return;
    }
    // Timers are late; a little of the lateness is made up.
    constexpr Seconds catch_up = 0.005;
    grew_at_ = std::clamp(opens_at(in_flight, doubling), now - catch_up, now);
    window_ = in_flight + 1;
  }

  double window() const { return window_; }

 private:
  double window_ = 1;
  Seconds grew_at_ = -never;
  bool binds_ = false;
};

}  // namespace penstock::pacing
