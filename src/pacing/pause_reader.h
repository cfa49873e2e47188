#pragma once

#include "pacing/trail.h"

namespace penstock::pacing {

// Works out a rate limit from refusals that impose a pause. `Retry-After` is rounded up to whole seconds, so each
// refusal may waste allowance, and the limit must be found from few of them.
//
// A run is the calls from a rest to a refusal. A short one shows how many calls the provider holds. If a longer run
// takes just as many, it counts in windows. Otherwise it is a bucket, and what the run took beyond that is its refill.
class PauseReader {
 public:
  struct Plan {
    double rate = 0;
    double credit = 0;       // calls that the provider will have saved up
    double level_calls = 0;  // before the next probe
  };

  // `least`: the mean rate, pauses included. `was_probing`: the last plan's level calls were all accepted.
  Plan on_refusal(std::vector<Stretch> endings, Seconds pause, double least, bool was_probing);

 private:
  struct Run : Stretch {
    std::vector<Stretch> endings;

    // What a bucket with this refill must hold for the run to have been accepted.
    double depth(double refill) const;
    bool shows_window_with(const Stretch& other) const;
  };

  double refill_shown(const Run& run, double least) const;
  Plan plan(Seconds pause, double last_rate);

  Run fullest_;  // of the short runs
  Run last_short_;
  Stretch last_;
  Seconds window_ = 0;  // 0: a bucket
  double rate_ = 0;
  Seconds probe_gap_ = 0;
};

}  // namespace penstock::pacing
