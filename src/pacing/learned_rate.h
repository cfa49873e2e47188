#pragma once

#include <algorithm>
#include <array>

#include "pacing/gate.h"
#include "pacing/pause_reader.h"

namespace penstock::pacing {

// Finds a rate limit from bare refusals, holds just under it, and probes above it now and then.
//
// At a refusal the provider has nothing left. So what it accepted between two refusals, over the time between them,
// is its rate.
class LearnedRate {
 public:
  // The calls have been waiting for nothing, so the time before this says nothing about the rate.
  void resume(Mark here);
  // Returns how long to pause.
  Seconds on_refusal(Mark here, Seconds lag, Seconds imposed_pause);
  // A guess from elsewhere, so it grows at once.
  void start_from(double rate);
  // Another replica's rate. With a small part of the traffic, probing by our own calls alone would take too long.
  void note_company(double rate) { company_ = std::max(rate, 0.9 * company_); }
  void forget() { rate_ = 0; }

  Seconds opens_at(double reserve) const { return reserve > 0 ? std::max(next_at_, next_low_at_) : next_at_; }
  void take(Mark here, double reserve, Seconds lag);

  double rate() const { return rate_; }

 private:
  double recent_estimate(Mark here) const;
  void measure_rush(Mark here, Seconds pause);
  bool is_shut(Mark here) const;
  Mark start_of_run(Mark here);
  void cut_for_bucket(Mark here);
  void cut_for_window(Mark here);
  void cut_for_pause(Mark here, Seconds pause);
  Seconds stay_shut(Mark here);
  double step(Seconds lag) const;
  void grow(Seconds lag);

  std::array<Mark, 8> refusals_{};  // newest first
  std::size_t known_ = 0;
  Mark busy_since_;
  Mark recent_;  // 32 to 64 calls ago
  Mark latest_;
  double run_ = 0;      // the calls accepted before the provider first stayed shut
  int shut_count_ = 0;  // refusals running with nothing accepted between
  Seconds shut_since_ = 0;
  std::array<Mark, 2> minutes_ago_{{{-never, 0}, {-never, 0}}};
  Mark rush_end_;
  double rush_ = 0;         // the calls that first met the limit
  double quiet_rate_ = 0;   // before them
  double window_rate_ = 0;  // 0 unless the provider seems to count in windows
  bool measuring_window_ = false;
  int short_runs_ = 0;

  Trail trail_;
  PauseReader pauses_;
  double credit_ = 0;  // calls that the provider has saved up in a pause
  double level_calls_ = 0;
  bool after_pause_ = false;

  double rate_ = 0;
  double base_ = 0;
  double company_ = 0;
  double steps_ = 0;
  double patience_ = 1;  // calls to a step: more where a refusal is dear
  Seconds next_at_ = -never;
  Seconds next_low_at_ = -never;
};

}  // namespace penstock::pacing
