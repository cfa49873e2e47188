#include "pacing/pause_reader.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace penstock::pacing {
namespace {

constexpr double telling_count = 8;
// Beside a window this long, a second lost to rounding is nothing.
constexpr Seconds long_window = 10;
constexpr Seconds arrival_jitter = 0.025;
constexpr double least_calls_between_refusals = 40;
// The time between probes, as a multiple of the time that one wastes.
constexpr double first_gap = 15;
constexpr double confirmed_gap = 30;
constexpr double longest_gap = 80;

bool is_rounded(Seconds pause) { return pause == std::floor(pause); }

}  // namespace

double PauseReader::Run::depth(double refill) const {
  double most = 0;
  for (const Stretch& ending : endings) most = std::max(most, ending.accepted - refill * ending.span);
  return most;
}

bool PauseReader::Run::shows_window_with(const Stretch& other) const {
  return accepted >= telling_count / 2 && std::abs(accepted - other.accepted) <= other.accepted / 40 &&
         std::max(span, other.span) > 1.2 * std::min(span, other.span);
}

// A full bucket lets its refill spill, so each ending of the run gives only a floor. The highest is the true one.
// The depth depends on the refill in turn, but less, so a few rounds settle both.
double PauseReader::refill_shown(const Run& run, double least) const {
  double refill = least;
  for (int round = 0; round < 8; ++round) {
    const double depth = fullest_.depth(refill);
    for (const Stretch& ending : run.endings) {
      if (ending.span > 1.5 * fullest_.span && ending.accepted >= fullest_.accepted + telling_count)
        refill = std::max(refill, (ending.accepted - depth) / ending.span);
    }
  }
  return refill;
}

PauseReader::Plan PauseReader::on_refusal(std::vector<Stretch> endings, Seconds pause, double least, bool was_probing) {
  const Run run{endings.front(), std::move(endings)};

  const double refill = refill_shown(run, least);
  // A long run makes a poor witness, so a much shorter one starts afresh.
  const bool is_first = run.accepted > 0 && fullest_.span > 10 * std::max({1.0, pause, run.span});
  if (is_first) *this = {};

  const double last_rate = rate_;
  const bool repeats = run.shows_window_with(fullest_) || run.shows_window_with(last_);
  // The last plan was right as far as it went. A window takes a whole windowful after a pause.
  const bool has_held = was_probing && run.accepted >= 0.9 * rate_ * window_;
  last_ = {run.span, run.accepted};
  if (run.accepted > 0 && run.span < 1.5 * fullest_.span) {
    last_short_ = run;
    if (run.accepted > fullest_.accepted) fullest_ = run;
  }

  if (is_first || (repeats && (!has_held || window_ == 0))) {
    // A window that refuses calls spread over our idea of it is longer than that.
    window_ = is_rounded(pause) ? std::max(window_ + 1, std::floor(run.span + pause))
                                : std::max(4 * arrival_jitter, run.span + pause);
    rate_ = run.accepted / window_;
  } else if (!has_held || refill > rate_ + (window_ > 0 ? 1 / window_ : 0)) {
    window_ = 0;
    rate_ = std::max(least, has_held ? refill : std::min(refill, 0.98 * rate_));
  }
  return plan(pause, last_rate);
}

PauseReader::Plan PauseReader::plan(Seconds pause, double last_rate) {
  const bool is_window = window_ > 0;
  const double saved = is_window ? 0 : std::min(last_short_.depth(rate_), rate_ * pause);
  const Seconds waste = window_ >= long_window || !is_rounded(pause) ? 0 : std::clamp(pause - saved / rate_, 0.0, 1.0);
  // A limit that has dropped far may soon lift again.
  const bool is_guess = last_rate == 0 || rate_ < 0.75 * last_rate;
  const bool is_confirmed = std::abs(rate_ - last_rate) < 0.05 * rate_;
  const Seconds gap = is_confirmed ? std::max(confirmed_gap * waste, 2 * probe_gap_) : first_gap * waste;
  probe_gap_ = is_guess ? 0 : std::min(gap, longest_gap * waste);
  const double fewest_calls = is_guess ? 0 : least_calls_between_refusals - (is_window ? rate_ * window_ : 0);
  return {rate_ * (is_window ? 1 - arrival_jitter / window_ : 0.99), 0.7 * saved,
          std::max(rate_ * probe_gap_, fewest_calls)};
}

}  // namespace penstock::pacing
