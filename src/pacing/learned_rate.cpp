#include "pacing/learned_rate.h"

#include <algorithm>
#include <utility>

namespace penstock::pacing {

namespace {

constexpr double checkpoint_calls = 32;
constexpr double telling_count = 4;  // fewer calls than this between refusals are mostly luck
constexpr double longest_run = 5000;
constexpr Seconds longest_pause = 60;
// After a cut the rate follows base x (1 + ((step - plateau) / reach)^3): level for a while, then ever steeper.
constexpr double plateau = 26;
constexpr double reach = 62;
constexpr double steepest = 1.025;
constexpr double steps_per_second_after_pause = 60;

double rate_between(Mark from, Mark to) {
  const double count = to.accepted - from.accepted;
  return (count < 8 ? count + 0.5 : count) / std::max(to.at - from.at, 1e-3);
}

// Windows are of round lengths, so those are the moments to try.
Seconds next_round_period(Seconds elapsed) {
  constexpr Seconds margin = 0.02;
  for (const Seconds period : {1, 2, 3, 5, 10, 15, 20, 30, 60, 300, 900, 3600}) {
    if (elapsed < period) return period + margin;
  }
  return never;
}

}  // namespace

void LearnedRate::resume(Mark here) {
  busy_since_ = recent_ = latest_ = here;
  known_ = 0;
  refusals_[0] = here;
  trail_.restart(here);
}

void LearnedRate::start_from(double rate) {
  rate_ = base_ = rate;
  steps_ = 2 * plateau;
}

// For a bucket any span between refusals gives the rate, and the shortest follows a change soonest.
double LearnedRate::recent_estimate(Mark here) const {
  for (std::size_t age = 0; age < known_; ++age) {
    if (here.accepted - refusals_[age].accepted >= telling_count) return rate_between(refusals_[age], here);
  }
  return rate_between(known_ > 0 && here.accepted > std::max(refusals_[known_ - 1].accepted,
                                                             rush_end_.accepted + (shut_count_ > 0 ? rush_ : 0))
                          ? refusals_[known_ - 1]
                          : busy_since_,
                      here);
}

void LearnedRate::measure_rush(Mark here, Seconds pause) {
  busy_since_ = refusals_[0] = trail_.drop_quiet_start(here, std::max(0.25, pause - 1));
  rush_end_ = here;
  rush_ = here.accepted - busy_since_.accepted;
  const Mark earlier = minutes_ago_[1].at > -never ? minutes_ago_[1] : minutes_ago_[0];
  quiet_rate_ = earlier.at < busy_since_.at ? rate_between(earlier, busy_since_) : 0;
}

// A sliding window that a rush has filled still lets through as many calls as leave it.
bool LearnedRate::is_shut(Mark here) const {
  const double trickle = quiet_rate_ > 0 ? std::min(rush_, 2 + 1.5 * quiet_rate_ * (here.at - rush_end_.at)) : 0;
  return here.accepted <= std::max(refusals_[0].accepted, rush_end_.accepted + trickle);
}

// A provider that stays shut counts in windows, and only a span that holds a whole window gives its rate.
Mark LearnedRate::start_of_run(Mark here) {
  if (run_ == 0) run_ = std::min(here.accepted - busy_since_.accepted, longest_run);
  for (std::size_t age = 0; age < known_; ++age) {
    if (here.accepted - refusals_[age].accepted >= std::max(telling_count, run_ / 2)) return refusals_[age];
  }
  return known_ == refusals_.size() ? refusals_.back() : busy_since_;
}

void LearnedRate::cut_for_bucket(Mark here) {
  const double lately = rate_between(recent_, here);
  // Too high a guess is cheap: the next refusal corrects it. Too low a one takes long to outgrow.
  const double least = rate_ > 0 ? 0.7 * std::min(lately, rate_) : known_ == 0 ? lately : base_ / 2;
  base_ = std::max(recent_estimate(here), least);
  if (rate_ > 0) base_ = std::min(base_, rate_);
  patience_ = 1;
}

// A window hides an excess until it is nearly over, so the rate in force says little. What it held before does.
void LearnedRate::cut_for_window(Mark here) {
  const double accepted = here.accepted - refusals_[0].accepted;
  short_runs_ = accepted < run_ / 4 ? short_runs_ + 1 : 0;
  if (short_runs_ > 3) {
    window_rate_ = 0;
    return cut_for_bucket(here);
  }
  if (accepted > 1.5 * run_) window_rate_ = std::max(window_rate_, rate_between(refusals_[0], here));
  const double in_force = rate_ > 0 ? rate_ : window_rate_;
  if (accepted > run_ / 2 && in_force < 1.02 * window_rate_) window_rate_ = 0.96 * std::min(in_force, window_rate_);
  base_ = window_rate_;
}

Seconds LearnedRate::stay_shut(Mark here) {
  const Mark start = start_of_run(here);
  const Seconds elapsed = here.at - start.at;
  const Seconds pause = std::min((here.at - shut_since_) / 2, next_round_period(elapsed) - elapsed);
  const double mean = rate_between(start, {here.at + pause, here.accepted});
  const bool long_shut = mean * (here.at - shut_since_) >= telling_count;
  if (window_rate_ > 0 && !measuring_window_) {
    if (long_shut && here.at - shut_since_ > run_ / window_rate_ / 2)
      base_ = window_rate_ = std::min(window_rate_, mean);
    return pause;
  }
  base_ = mean;
  if (long_shut && run_ >= 2 * telling_count && here.accepted - start.accepted >= run_ / 2 && short_runs_ == 0) {
    window_rate_ = mean;
    measuring_window_ = true;
    patience_ = std::max(1.0, run_ / 10);
  }
  return pause;
}

void LearnedRate::cut_for_pause(Mark here, Seconds pause) {
  const Mark reopening{here.at + pause, here.accepted};
  double mean = rate_between(start_of_run(here), reopening);
  // A deep bucket's first burst swells that for a long time.
  short_runs_ = here.accepted - refusals_[0].accepted < telling_count ? short_runs_ + 1 : 0;
  if (short_runs_ >= 2) mean = std::min(mean, std::max(recent_estimate(reopening), base_ / 2));
  const PauseReader::Plan plan = pauses_.on_refusal(trail_.stretches(here), pause, mean, level_calls_ <= 0);
  base_ = plan.rate;
  credit_ = plan.credit;
  level_calls_ = plan.level_calls;
  patience_ = 1;
  steps_ = plateau;
}

Seconds LearnedRate::on_refusal(Mark here, Seconds lag, Seconds imposed_pause) {
  if (known_ == 0) measure_rush(here, imposed_pause);
  const bool shut = known_ > 0 && is_shut(here);
  if (known_ > 0 && !shut) rush_ = 0;
  shut_count_ = shut ? shut_count_ + 1 : 0;
  if (!shut) {
    shut_since_ = here.at;

    measuring_window_ = false;
    if (window_rate_ == 0 && imposed_pause == 0 && here.accepted - refusals_[0].accepted >= run_ / 2) short_runs_ = 0;
  }
  Seconds pause = imposed_pause;
  steps_ = credit_ = 0;
  after_pause_ = imposed_pause > 0;
  if (imposed_pause > 0) {
    cut_for_pause(here, imposed_pause);
  } else if (shut_count_ >= 2) {
    pause = stay_shut(here);
  } else if (window_rate_ == 0) {
    cut_for_bucket(here);
  } else if (!shut) {
    cut_for_window(here);
  }

  if (!shut) {
    std::shift_right(refusals_.begin(), refusals_.end(), 1);
    known_ = std::min(known_ + 1, refusals_.size());
  }
  refusals_[0] = recent_ = latest_ = {here.at + imposed_pause, here.accepted};
  trail_.restart(latest_);
  // A window's rate is known well enough to need only a shallow dip.
  if (window_rate_ > 0 && !after_pause_) steps_ = plateau / 3;
  rate_ = base_;
  grow(lag);
  next_at_ = after_pause_ ? here.at + imposed_pause + lag : -never;
  return std::min(longest_pause, std::max(2 / base_, pause));
}

void LearnedRate::take(Mark here, double reserve, Seconds lag) {
  if (here.accepted - latest_.accepted >= checkpoint_calls) recent_ = std::exchange(latest_, here);
  if (here.at > minutes_ago_[0].at + 60) minutes_ago_ = {here, minutes_ago_[0]};
  trail_.note(here);
  if (rate_ == 0) return;
  // What was saved up is spent briskly, but not so fast that many calls would be out when it ends.
  const double haste = credit_ < 1 ? 0 : std::clamp(1 / lag, rate_ / 4, 3 * rate_);
  const Seconds interval = 1 / (rate_ + haste);
  credit_ -= haste * interval;
  const Seconds due = opens_at(reserve);
  // A late timer costs nothing; a longer gap is not saved up.
  const Seconds slack = std::max(interval, 0.004);
  next_at_ = std::max(next_at_, here.at - slack / 2) + interval;
  if (reserve > 0) next_low_at_ = std::max(next_low_at_, here.at - slack / 2) + interval / (1 - reserve);
  if (here.at - due > slack || haste > 0) return;
  if (after_pause_ && level_calls_-- > 0) return;
  steps_ += step(lag) / patience_;
  grow(lag);
}

double LearnedRate::step(Seconds lag) const {
  constexpr double most_haste = 6;
  // A probe that ends in a pause costs the same however soon it ends, and only needs to last long enough to measure.
  if (after_pause_) return std::min({most_haste / 2, steps_per_second_after_pause / rate_, 2 / (rate_ * lag)});
  return std::min(std::clamp(company_ / rate_, 1.0, most_haste), 2 / (rate_ * lag));
}

void LearnedRate::grow(Seconds lag) {
  const double curve = base_ * (1 + std::pow((steps_ - plateau) / reach, 3));
  rate_ = std::min(curve, rate_ * std::pow(steepest, step(lag)));
}

}  // namespace penstock::pacing
