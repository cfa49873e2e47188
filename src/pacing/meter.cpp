#include "pacing/meter.h"

#include <algorithm>
#include <utility>

namespace penstock::pacing {

Meter::Meter(const Reading& first, double rivals, double replicas)
    : name_(first.name), unit_(first.unit), draw_(rivals * replicas), rivals_(rivals), replicas_(replicas) {}

bool Meter::may_reopen_early() const {
  constexpr Seconds worth_a_refusal = 30;
  return (refill_ == Refill::sliding || refill_ == Refill::unknown) &&
         (rounding_ == Rounding::untested || rounding_ == Rounding::costly) && !is_shared() && period_ > 1.005 &&
         period_ < worth_a_refusal;
}

Seconds Meter::span() const { return may_reopen_early() ? std::ceil(period_ - 0.005) - 1 : period_; }

// No call sent before this still counted.
Seconds Meter::counted_from(const Sighting& seen) const {
  return std::max(seen.at, seen.resets - grain_ - margin) - span() - margin;
}

// No call sent after this was counted yet. An entry of the history is dated by its last call.
Seconds Meter::counted_to(const Sighting& seen) const { return seen.at + overtaking + entry_span(); }

// Our own calls may account for all that was used.
bool Meter::is_alone(const Sighting& seen) const {
  const double deficit = limit_ - seen.remaining;
  return refill_ == Refill::sliding && deficit <= sent_between(counted_from(seen), counted_to(seen)) &&
         deficit >= sent_between(counted_from(seen) + 2 * margin, seen.at - margin);
}

void Meter::remember(Seconds at, double amount) {
  if (refill_ == Refill::continuous) return;
  if (history_.empty() || at - newest_opened_ > entry_span()) {
    newest_opened_ = at;
    history_.push({at, 0});
  }
  history_.back() = {std::max(at, history_.back().at), history_.back().amount + amount};
  while (history_.size() > history_entries) history_.pop_front();
}

void Meter::forget(Seconds at, double amount) {
  for (std::uint64_t serial = history_.end(); serial-- > history_.first();) {
    if (serial > history_.first() && history_[serial - 1].at >= at) continue;
    history_[serial].amount = std::max(0.0, history_[serial].amount - amount);
    return;
  }
}

double Meter::sent_between(Seconds from, Seconds to) const {
  double sum = 0;
  for (std::uint64_t serial = history_.end(); serial-- > history_.first() && history_[serial].at > from;) {
    if (history_[serial].at <= to) sum += history_[serial].amount;
  }
  return sum;
}

Meter::Level Meter::level_at(const Sighting& seen) const {
  Level level{seen.remaining, seen.at, seen.resets + margin, 0, limit_ - seen.remaining, never, history_.end()};
  if (refill_ == Refill::unknown && may_reopen_early())
    level.reopens = std::clamp(seen.at + span() + margin, level.reopens - grain_, level.reopens);
  if (refill_ != Refill::sliding) return level;
  const Seconds expired_by = is_alone(seen) ? counted_from(seen) : seen.at - span() + overtaking;
  while (level.expired > history_.first() && history_[level.expired - 1].at > expired_by) {
    const Spend& spend = history_[--level.expired];
    if (spend.at <= seen.at) level.unexplained -= spend.amount;
  }
  if (is_alone(seen) && history_.holds(level.expired) && (rounding_ == Rounding::absent || may_reopen_early())) {
    level.reopens = std::clamp(history_[level.expired].at + span() + margin, level.reopens - grain_, level.reopens);
  }
  level.unexplained_until = std::max(level.reopens, seen.at + period_ + margin);
  return level;
}

void Meter::advance(Level& level, Seconds to) const {
  if (to <= level.at) return;
  if (refill_ == Refill::continuous) {
    level.left += rate_ * (to - level.at);
  } else if (to + epsilon < level.reopens) {
    // Nothing comes back before the reset.
  } else if (refill_ == Refill::unknown) {
    level.left += std::exchange(level.unexplained, 0) + rate_ * std::max(0.0, to - std::max(level.at, level.reopens));
  } else if (refill_ == Refill::whole) {
    const Seconds period = std::max(period_, margin) + margin;
    level.left = limit_ - std::exchange(level.spilled, 0);
    level.reopens += period * (1 + std::floor((to + epsilon - level.reopens) / period));
  } else {
    const std::uint64_t unexpired = level.expired = std::max(level.expired, history_.first());
    for (; history_.holds(level.expired) && history_[level.expired].at + span() + margin <= to + epsilon;
         ++level.expired) {
      level.left += history_[level.expired].amount;
    }
    // Something came back at the reset, and one call will find out how much.
    const bool more_due = history_.holds(level.expired) && history_[level.expired].at + span() < level.reopens + margin;
    if (level.at + epsilon < level.reopens && !more_due && level.expired == unexpired)
      level.left = std::max(level.left, 1.0);
    if (to + epsilon >= level.unexplained_until) level.left += std::max(0.0, std::exchange(level.unexplained, 0));
    if (!history_.holds(level.expired) && to + epsilon >= level.unexplained_until) level.left = limit_;
  }
  level.left = std::min(level.left, limit_);
  level.at = to;
}

void Meter::spend(Level& level, Seconds at, double amount) const {
  advance(level, at);
  level.left -= amount;
  if (at + 2 * margin > level.reopens) level.spilled += amount;
}

void Meter::replay(const SendLog& log) {
  if (!log.holds(anchor_.serial)) return;
  level_ = level_at(anchor_);
  level_.sent_since = anchor_.serial + 1 < log.end() && log[log.end() - 1].state < Send::State::accepted;
  if (refill_ == Refill::continuous) level_.at += margin;
  if (is_alone(anchor_)) {
    // The history is then exact, where a reading cannot say which calls had just come or gone.
    level_.left = limit_ - sent_between(counted_from(anchor_), never) -
                  std::max(0.0, unseen_draw() - 1) * sent_between(anchor_.at, never);
    level_.unexplained = 0;
    return;
  }
  for (std::uint64_t serial = anchor_.serial; serial-- > log.first() && anchor_.at - log[serial].at < overtaking;) {
    if (log[serial].state < Send::State::accepted) level_.left -= amount_of(log[serial].cost);
  }
  for (std::uint64_t serial = anchor_.serial + 1; serial < log.end(); ++serial) {
    if (log[serial].state != Send::State::voided)
      spend(level_, log[serial].at, unseen_draw() * amount_of(log[serial].cost));
  }
}

void Meter::take(Seconds now, const Cost& cost) {
  spend(level_, now, unseen_draw() * amount_of(cost));
  level_.sent_since = true;
  if (misses_ >= 2) shy_until_ = now + period_ / limit_;
  remember(now, amount_of(cost));
}

void Meter::written_late(Seconds taken, Seconds now, const Cost& cost) {
  forget(taken, amount_of(cost));
  remember(now, amount_of(cost));
}

void Meter::charge_output(Seconds now, double tokens) {
  if (unit_ == Unit::output_tokens) spend(level_, now, tokens);
}

Seconds Meter::reaches(const Level& level, double need) const {
  if (refill_ == Refill::continuous) return level.at + (need - level.left) / rate_;
  if (refill_ == Refill::whole) return level.reopens;
  if (refill_ == Refill::unknown) {
    return std::max(level.at, level.reopens) + std::max(0.0, need - level.left - level.unexplained) / rate_;
  }
  if (level.at + epsilon < level.reopens) return level.reopens;
  const Seconds unexplained = level.unexplained_until > level.at + epsilon ? level.unexplained_until : never;
  const std::uint64_t next = std::max(level.expired, history_.first());
  return std::min(unexplained, (history_.holds(next) ? history_[next].at : level.at) + span() + margin);
}

bool Meter::too_large(const Cost& cost) const {
  return limit_stated_ && unit_ != Unit::requests && unit_ != Unit::output_tokens && cost.least_tokens > limit_;
}

Wait Meter::wait(Seconds now, const Ask& ask, double pool_calls) {
  if (too_large(ask.cost)) return {never, Reason::too_large, true};
  if (now + epsilon < shy_until_) return {shy_until_, Reason::reported_limit};
  advance(level_, now);
  const double amount = amount_of(ask.cost);
  const double spare = refill_ == Refill::continuous
                           ? (std::max(0.0, draw_ - 1) + cushion_ + (unit_ == Unit::requests ? 0 : 0.25)) * amount
                           : 0;
  const double need = std::min(limit_, ask.need(amount, limit_) + std::min(spare, limit_ / 3));
  const bool is_early =
      may_reopen_early() && now + epsilon >= level_.reopens && now < anchor_.resets + margin - epsilon;
  // Beyond what the provider has said is left, only one call may test whether it reopens early.
  if (is_early && rounding_ == Rounding::untested && level_.sent_since &&
      anchor_.remaining - unseen_draw() * sent_between(anchor_.at, never) < need) {
    return {anchor_.resets + margin, Reason::reported_limit};
  }
  if (is_shared()) {
    // Until its own next answer, all that the pool has sent may have come out of this allowance.
    const bool reopened = now >= anchor_.resets;
    if (reopened && reset_counted_ < anchor_.resets) {
      pool_calls_at_reset_ = std::max(last_pool_calls_, anchor_.pool_calls);
      reset_counted_ = anchor_.resets;
    }
    const double left = reopened ? limit_ - (pool_calls - pool_calls_at_reset_) * amount
                                 : anchor_.remaining - (pool_calls - anchor_.pool_calls) * amount;
    // Keys that go on past its end draw on another, so one call may ask how things stand.
    const bool may_ask = !level_.sent_since && (left < -2 * rivals_ * amount || now >= anchor_.resets + period_);
    if (left < need && !may_ask && now < anchor_.resets + 3 * period_) {
      const Seconds next_reset = anchor_.resets + margin + (reopened ? period_ : 0);
      return {std::min(now + period_ / 16, next_reset > now + epsilon ? next_reset : never), Reason::reported_limit};
    }
  }
  if (now < anchor_.resets) last_pool_calls_ = pool_calls;
  if (level_.left + epsilon >= need) return {};
  has_held_back_ = true;
  return {reaches(level_, need), Reason::reported_limit, unit_ != Unit::requests};
}

// Only a provider's own word counts here: our guesses about other users must not refuse a call.
double Meter::capacity(Seconds now, Seconds by, const Ask& ask) {
  if (too_large(ask.cost)) return 0;
  if (anchor_.resets == never) return unlimited;
  double supply = anchor_.remaining;
  if (refill_ == Refill::continuous) {
    advance(level_, now);
    supply = (draw_ > 1.1 ? supply + rate_ * (now - anchor_.at) : level_.left) + 1 + rate_ * (by - now);
  } else if (by + epsilon >= anchor_.resets) {
    supply += limit_ * (1 + std::floor((by - anchor_.resets) / std::max(period_, margin)));
  } else if (refill_ == Refill::unknown && unit_ != Unit::requests) {
    supply += rate_ * (by - anchor_.at);
  }
  return ask.calls_within(supply, ask.need(amount_of(ask.cost), limit_), unit_);
}

Gauge Meter::describe(Seconds now) {
  advance(level_, now);
  Gauge gauge{"reported " + std::string(name_of(unit_, unit_names)), {}, false, limit_, {}, {}};
  gauge.remaining = std::max(0.0, std::floor(level_.left));
  if (level_.left < limit_ && !(refill_ == Refill::sliding && level_.reopens < now)) {
    gauge.full_in = std::max(0.0, reaches(level_, limit_) - now);
  }
  return gauge;
}

}  // namespace penstock::pacing
