// What a meter infers from each reading: the size and kind of the allowance, and who else draws on it.

#include <algorithm>
#include <utility>

#include "pacing/meter.h"

namespace penstock::pacing {
namespace {

constexpr Seconds reset_noise = 0.08;    // network jitter in a reset that is counted from the call's arrival
constexpr Seconds unstated_window = 10;  // for a count with no reset; each reading corrects it
constexpr double prior_calls = 2;        // the weight of the suspicion that accounts share an allowance
constexpr double most_draw = 64;

}  // namespace

bool Meter::explains(const Reading& reading, const Cost& cost) {
  return reading.remaining < cost.in(reading.unit) && (reading.reset || reading.window > 0);
}

void Meter::observe(Seconds now, const Reading& reading, const SendLog& log, std::uint64_t serial, bool refused) {
  const Send& send = log[serial];
  limit_stated_ = reading.limit > 0;
  limit_ = limit_stated_ ? reading.limit : std::max(limit_, reading.remaining + send.cost.in(unit_));
  const bool surprised = refused && explains(reading, send.cost);
  cushion_ = surprised ? std::min(cushion_ + 0.5, 8.0) : cushion_ * 0.995;

  Sighting seen{serial, send.at, std::min(reading.remaining, limit_), never, send.pool_calls};
  if (reading.reset) {
    // Refused although the reset had passed: this provider counts from its answer, or rounds down.
    if (surprised && refill_ == Refill::whole && send.at > anchor_.resets) counts_from_answer_ = true;
    seen.resets = (reading.absolute || counts_from_answer_ ? now : send.at) + *reading.reset;
    if (surprised && seen.resets < now) seen.resets = now + reading.grain / 4;
    // If every earlier call still counts, the window is as old as the first of them.
    const bool counts_all = anchor_.at == -never && limit_ - seen.remaining > static_cast<double>(serial - log.first());
    const Seconds opened = counts_all && reading.grain < 1 ? log[log.first()].at : seen.at;
    period_ = reading.window > 0 ? reading.window : std::max(period_, seen.resets - opened);
    grain_ = reading.grain;
    fit_rate(seen, reading);
  } else {
    refill_ = Refill::continuous;
    rate_ = limit_ / (reading.window > 0 ? reading.window : unstated_window);
  }
  if (anchor_.at == -never) {
    for (std::uint64_t each = log.first(); each < log.end(); ++each) {
      if (log[each].state != Send::State::voided) remember(log[each].at, amount_of(log[each].cost));
    }
  } else if (refused) {
    forget(send.at, amount_of(send.cost));
  }

  if (send.at > missed_at_) count_miss(now, seen, surprised);
  if (reading.reset) classify(seen, reading);
  if (serial < anchor_.serial) {
    // Sent earlier but counted later: it knows of more calls than the anchor does.
    if (anchor_.at - seen.at < overtaking) anchor_.remaining = std::min(anchor_.remaining, seen.remaining);
    return;
  }
  weigh_rivals(seen, log);
  // Calls are held back for rivals, yet the allowance stays nearly full.
  if (std::exchange(has_held_back_, false) && !is_window() && draw_ > 1 && seen.remaining > limit_ / 2) {
    draw_ = 1 + 0.8 * (draw_ - 1);
    deducted_ = std::min(deducted_, sent_ * draw_);
  }
  if (refill_ == Refill::unknown) bound_rate(seen);
  if (reading.reset) classify_window(seen, reading, surprised);
  if (reading.absolute) test_rounding(seen, surprised);
  if (seen.at < anchor_.resets || refill_ == Refill::sliding) {
    // The same reset, rounded up again: the earliest figure is the truest.
    const bool same_reset =
        is_window() && seen.at < anchor_.resets && std::abs(seen.resets - anchor_.resets) < reading.grain + reset_noise;
    if (same_reset && !reading.absolute && !surprised) seen.resets = std::min(seen.resets, anchor_.resets);
    if (seen.at - anchor_.at < overtaking) {
      seen.remaining =
          std::min(seen.remaining, anchor_.remaining + (is_window() ? 0 : rate_ * std::abs(seen.at - anchor_.at)));
    }
  }
  anchor_ = seen;
}

// Refusals that keep coming where room was expected mean that others take it first, or that it is not understood.
void Meter::count_miss(Seconds now, const Sighting& seen, bool surprised) {
  misses_ = surprised ? std::min(misses_ + 1, 16) : 0;
  if (surprised) missed_at_ = now;
  const Seconds back_off = std::min(period_, std::ldexp(period_ / limit_, misses_));
  // A bucket has room long before its reset, which says when it is full.
  const Seconds has_room = refill_ == Refill::continuous ? now : seen.resets;
  shy_until_ = misses_ < 2 || seen.resets == never ? -never : std::max(has_room, now + back_off);
}

void Meter::observe_late(const Reading& reading) {
  if (reading.reset && !reading.absolute && reading.window == 0) period_ = std::max(period_, *reading.reset);
}

// Counts are rounded down and resets up, so a reading gives only bounds. The rate moves as little as they demand.
void Meter::fit_rate(const Sighting& seen, const Reading& reading) {
  const double deficit = limit_ - seen.remaining;
  const Seconds reset = std::max(seen.resets - seen.at, 1e-3);
  if (deficit <= 0) {
    if (rate_ == 0) rate_ = limit_ / std::max(reset, unstated_window);
    return;
  }
  const double least = (deficit - 1) / (reset + 1e-3);
  const double most = deficit / std::max(reset - (reading.grain > margin ? reading.grain : 0), 1e-3);
  rate_ = rate_ == 0 ? deficit / reset : std::clamp(rate_, std::min(least, most), most);
}

// A reset in whole seconds may bound the rate hardly at all. What has come back is a floor, and a windowful a ceiling.
void Meter::bound_rate(const Sighting& seen) {
  if (seen.at >= bounded_at_.at + period_) {
    const Sighting from = std::exchange(bounded_at_, seen);
    const double returned = sent_between(from.at, seen.at) + seen.remaining - from.remaining;
    shown_rate_ = std::max(shown_rate_, returned / (seen.at - from.at));
  }
  rate_ = std::min(std::max(rate_, shown_rate_), limit_ / std::max({period_ - grain_, grain_, margin}));
}

// A bucket's reset recedes with every call; a window's stands still until it passes.
void Meter::classify(const Sighting& seen, const Reading& reading) {
  const auto [early, late] = std::minmax(reference_, seen, [](const auto& a, const auto& b) { return a.at < b.at; });
  const double deficit = limit_ - late.remaining;
  if (early.at == -never || late.at >= early.resets - reading.grain - margin || deficit <= 0) {
    if (seen.at >= reference_.at) reference_ = seen;
    return;
  }
  const Seconds moved = late.resets - early.resets;
  const Seconds bucket_would_move =
      (late.at - early.at) + (late.resets - late.at) * (early.remaining - late.remaining - 1) / deficit;
  const Seconds noise = reset_noise + (reading.absolute ? 0 : reading.grain);
  if (moved > noise && moved > bucket_would_move / 2) {
    refill_ = Refill::continuous;
  } else if (bucket_would_move > 1.5 * (reset_noise + reading.grain) && std::abs(moved) < bucket_would_move / 4) {
    if (refill_ != Refill::whole) refill_ = Refill::sliding;
  } else {
    return;
  }
  reference_ = Sighting(late);
}

void Meter::classify_window(const Sighting& seen, const Reading& reading, bool refused) {
  // Had the reset meant "full again", this call would have been served.
  if (refill_ == Refill::unknown && refused && seen.at > anchor_.resets && draw_ < 1.1) refill_ = Refill::sliding;
  if (!is_window()) return;
  const double deficit = limit_ - seen.remaining;
  const Seconds moved = seen.resets - anchor_.resets;
  if (refill_ == Refill::sliding) {
    if (deficit < sent_between(seen.at - period_ + reading.grain + 2 * margin + entry_span(), seen.at - margin) / 2)
      refill_ = Refill::whole;
  } else if (refused && seen.at > anchor_.resets && moved > reset_noise && moved < period_ / 2) {
    refill_ = Refill::sliding;
  }
  // Every account that shares a window rushes it as it opens, before any answer can warn them.
  const double own = sent_between(seen.resets - period_ - reading.grain - margin, counted_to(seen));
  if (rivals_ > 1 && replicas_ == 1 && deficit > 2 + 1.25 * own) shared_until_ = seen.resets + 8 * period_;
}

// A sliding window of 2 s whose reset is rounded up to a whole second looks like a fixed one of 3 s. One call, sent
// when the first would have room, tells them apart.
void Meter::test_rounding(const Sighting& seen, bool refused) {
  if (rounding_ == Rounding::absent && grain_ >= 1) rounding_ = Rounding::untested;
  // The test may have failed by chance, so it is made again, ever more rarely.
  if (rounding_ == Rounding::harmless && seen.at >= retest_at_) rounding_ = Rounding::untested;
  if (!may_reopen_early()) return;
  const bool was_early = seen.at + margin < anchor_.resets && seen.at > anchor_.resets - grain_;
  if (refused && was_early) {
    rounding_ = rounding_ == Rounding::costly ? Rounding::untested : Rounding::harmless;
    if (rounding_ == Rounding::harmless) retest_at_ = seen.at + period_ * 2 * std::pow(4, std::min(++failed_tests_, 8));
  } else if (!refused && was_early && anchor_.remaining < 1 && seen.resets > anchor_.resets + margin) {
    rounding_ = Rounding::costly;
  }
}

// Compares the level that our own calls would leave with the level that was seen.
void Meter::weigh_rivals(const Sighting& seen, const SendLog& log) {
  const Sighting from = std::exchange(weighed_, seen);
  if (unit_ == Unit::output_tokens || from.at == -never || !log.holds(from.serial)) return;
  if (refill_ != Refill::continuous && (seen.at + margin >= from.resets || refill_ == Refill::unknown)) return;
  Level level = level_at(from);
  double own = 0;
  double calls = 0;
  for (std::uint64_t serial = from.serial + 1; serial <= seen.serial; ++serial) {
    if (log[serial].state == Send::State::voided) continue;
    spend(level, log[serial].at, amount_of(log[serial].cost));
    own += amount_of(log[serial].cost);
    ++calls;
  }
  advance(level, seen.at);
  if (is_alone(seen)) level.left = std::min(level.left, seen.remaining);
  // A bucket that is all but full hides what others draw.
  const bool may_have_filled =
      limit_ - from.remaining < rate_ * (seen.at - from.at + margin) + own / std::max(1.0, calls);
  if (!is_window() && may_have_filled && level.left - seen.remaining < (draw_ - 1) * own) return;
  if (sent_ == 0) {
    if (calls == 0) return;
    sent_ = prior_calls * own / calls;
    deducted_ = sent_ * draw_;
  }
  const double fading = std::pow(0.98, calls);
  deducted_ =
      deducted_ * fading + own + std::clamp(level.left - seen.remaining, -limit_, most_draw * (own + sent_ / 8));
  sent_ = sent_ * fading + own;
  const double ratio = deducted_ / sent_;
  // Tokens may be estimated too high, but a ratio just under one is only noise. Others are given some leeway.
  const bool overestimated = unit_ != Unit::requests && ratio < 0.7;
  draw_ = overestimated ? std::max(0.25, ratio / 0.7) : std::clamp(1 + 1.25 * (ratio - 1), 1.0, most_draw);
}

}  // namespace penstock::pacing
