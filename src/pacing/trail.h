#pragma once

#include <vector>

#include "pacing/types.h"

namespace penstock::pacing {

// A point in the stream of calls.
struct Mark {
  Seconds at = 0;
  double accepted = 0;
};

// The calls from some point to a refusal.
struct Stretch {
  Seconds span = never;
  double accepted = 0;
};

// When the calls since a rest were sent, in little memory: the marks are sparser with age.
class Trail {
 public:
  void restart(Mark here);
  void note(Mark here);
  // Calls that came slowly before a rush say nothing of the limit. Forgets them, and returns the new start.
  Mark drop_quiet_start(Mark here, Seconds pause);
  // From each mark to `here`; the first is from the start.
  std::vector<Stretch> stretches(Mark here) const;

 private:
  Mark start_;
  Mark after_lull_;  // the last call that came no sooner than usual
  Seconds last_at_ = 0;
  std::vector<Mark> marks_;  // in no order
  std::uint32_t noted_ = 0;
};

}  // namespace penstock::pacing
