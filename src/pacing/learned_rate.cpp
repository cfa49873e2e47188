#include "pacing/learned_rate.h"

#include <algorithm>
#include <utility>

namespace penstock::pacing {
namespace {

constexpr double checkpoint_calls = 32;
constexpr double telling_count = 4;  // fewer calls than this between refusals are mostly luck
constexpr Seconds longest_pause = 60;
// After a cut the rate follows base x (1 + ((step - plateau) / reach)^3): level for a while, then ever steeper.
constexpr double plateau = 26;
constexpr double reach = 62;
constexpr double steepest = 1.025;

double rate_between(LearnedRate::Mark from, LearnedRate::Mark to) {
  const double count = to.accepted - from.accepted;
  return (count < 8 ? count + 0.5 : count) / std::max(to.at - from.at, 1e-3);
}

// Windows are of round lengths, so those are the moments to try.
Seconds next_round_period(Seconds elapsed) {
  constexpr Seconds margin = 0.02;
  for (const Seconds period : {1, 2, 5, 10, 30, 60, 300, 900, 3600}) {
    if (elapsed < period) return period + margin;
  }
  return never;
}

}  // namespace

void LearnedRate::resume(Mark here) {
  busy_since_ = recent_ = latest_ = here;
  known_ = 0;
  refusals_[0] = here;
}

// For a bucket any span between refusals gives the rate, and the shortest follows a change soonest.
double LearnedRate::recent_estimate(Mark here) const {
  for (std::size_t age = 0; age < known_; ++age) {
    if (here.accepted - refusals_[age].accepted >= telling_count) return rate_between(refusals_[age], here);
  }
  return rate_between(known_ > 0 && here.accepted > refusals_[known_ - 1].accepted ? refusals_[known_ - 1] : busy_since_, here);
}

// A provider that stays shut counts in windows, and only a span that holds a whole window gives its rate.
LearnedRate::Mark LearnedRate::start_of_run(Mark here) const {
  Mark start = busy_since_;
  for (std::size_t age = known_; age-- > 0;) {
    if (here.accepted - refusals_[age].accepted >= std::max(telling_count, run_ / 2) &&
        (here.accepted - refusals_[age].accepted) * 2 >= refusals_[age].accepted - start.accepted) {
      start = refusals_[age];
    }
  }
  return start;
}

Seconds LearnedRate::on_refusal(Mark here, Seconds lag, Seconds imposed_pause) {
  const bool shut = known_ > 0 && here.accepted <= refusals_[0].accepted;
  const double lately = rate_between(recent_, here);
  const bool long_run = here.accepted - (known_ > 0 ? refusals_[0] : busy_since_).accepted >= 2 * checkpoint_calls;
  if (!shut) {
    shut_since_ = here.at;
    shut_count_ = 0;
    // Turned away again long before a windowful: it was no window.
    patience_ = std::max(1.0, here.accepted - refusals_[0].accepted < run_ / 4 ? patience_ / 2 : patience_ * 0.9);
  }
  Seconds pause = std::max(imposed_pause, (here.at - shut_since_) / 2);
  steps_ = 0;

  if (imposed_pause > 0) {
    here.at += imposed_pause;
    base_ = std::max(rate_between(start_of_run(here), here), long_run && rate_ > 0 ? 0.8 * std::min(lately, rate_) : 0);
    patience_ = long_run ? std::max(1.0, base_ * imposed_pause / 6) : 1;
    if (!long_run) steps_ = plateau;
  } else if (shut && ++shut_count_ >= 2) {
    const Mark start = start_of_run(here);
    pause = std::min(pause, next_round_period(here.at - start.at) - (here.at - start.at));
    base_ = rate_between(start, {here.at + pause, here.accepted});
    if (run_ == 0 || start.at == busy_since_.at) run_ = here.accepted - start.accepted;
    if (base_ * (here.at - shut_since_) >= telling_count) patience_ = std::max(1.0, run_ / 12);
  } else {
    base_ = std::max(recent_estimate(here), rate_ > 0 ? std::min(lately, rate_) / 2 : known_ == 0 ? lately : 0);
    if (rate_ > 0) base_ = std::min(base_, rate_);
  }

  if (!shut) {
    std::shift_right(refusals_.begin(), refusals_.end(), 1);
    known_ = std::min(known_ + 1, refusals_.size());
  }
  refusals_[0] = recent_ = latest_ = here;
  rate_ = base_;
  grow(lag);
  next_at_ = -never;
  return std::min(longest_pause, std::max(2 / base_, pause));
}

void LearnedRate::take(Mark here, double reserve, Seconds lag) {
  if (here.accepted - latest_.accepted >= checkpoint_calls) recent_ = std::exchange(latest_, here);
  if (rate_ == 0) return;
  const Seconds interval = 1 / rate_;
  const Seconds due = opens_at(reserve);
  // A late timer costs nothing; a longer gap is not saved up.
  const Seconds slack = std::max(interval, 0.004);
  next_at_ = std::max(next_at_, here.at - slack / 2) + interval;
  if (reserve > 0) next_low_at_ = std::max(next_low_at_, here.at - slack / 2) + interval / (1 - reserve);
  if (here.at - due > slack) return;
  steps_ += std::min(1.0, 2 / (rate_ * lag)) / patience_;
  grow(lag);
}

void LearnedRate::grow(Seconds lag) {
  const double curve = base_ * (1 + std::pow((steps_ - plateau) / reach, 3));
  rate_ = std::min(curve, rate_ * std::pow(steepest, std::min(1.0, 2 / (rate_ * lag))));
}

}  // namespace penstock::pacing
