#include "pacing/lease.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace penstock::pacing {
namespace {

constexpr Seconds stock_span = 0.5;
constexpr Seconds contested_stock_span = 0.05;
// A call may be waiting for its other limits, so a grant is kept this long even if it is not used.
constexpr Seconds least_tenure = 0.2;
constexpr Seconds slot_tenure = 2;
constexpr double uses_per_memory = 256;
// So that a replica which has been idle can do something while the store is away.
constexpr double evenly_shared = 0.2;

}  // namespace

void Lease::enlist(Seconds now) {
  used_at_ = now;
  if (!std::exchange(listed, true)) terms_.active.emplace_back(&whole_);
}

Wait Lease::wait(Seconds now, const Ask& ask) {
  const double amount = ask.cost.in(whole_.limit().unit);
  enlist(now);
  if (terms_.apart && (!lasts() || now >= terms_.shares_until)) return wait_for_share(now, ask);
  if (amount > whole_.size() || (left_ + epsilon >= amount && (lasts() || now < terms_.valid_until))) return {};
  need_ = std::max(need_, amount);
  const Wait room = whole_.wait(now, ask);
  ask_by(room.until);
  return room.blocks(now) ? Wait{} : Wait{never, terms_.apart ? Reason::state_unavailable : Reason::leased_out};
}

Wait Lease::wait_for_share(Seconds now, const Ask& ask) {
  const double amount = ask.cost.in(whole_.limit().unit);
  if (!share_gate_ || amount > share_ || now >= terms_.shares_until) return {never, Reason::state_unavailable};
  const Wait wait = share_gate_->wait(now, ask);
  if (!wait.blocks(now) && share_gate_->available(now) - out_ + epsilon >= amount) return {};
  return {wait.blocks(now) ? wait.until : never, Reason::state_unavailable};
}

void Lease::take(Seconds now, const Ask& ask, Hold& hold) {
  hold.amount = ask.cost.in(whole_.limit().unit);
  left_ = std::max(0.0, left_ - hold.amount);
  least_left_ = std::min(least_left_, left_);
  out_ += hold.amount;
  taken_ += hold.amount;
  taken_at_ = now;
  if (is_window()) idle_since_ = now;
  if (left_ < stock() / 2) ask_by(now);
}

void Lease::written(Seconds now, Hold& hold) {
  if (is_slots()) return;
  out_ -= hold.amount;
  hold.stamp = now + whole_.margin();
  record(now, {hold.stamp, hold.amount});
}

void Lease::record(Seconds now, Spend spend) {
  if (spend.amount == 0) return;
  if (share_gate_ && spend.amount > 0) share_gate_->charge(now, spend, nullptr);
  const Seconds memory = whole_.memory(now);
  const bool joins = !uses_.empty() && uses_.back().serial == 0 && spend.amount > 0 && uses_.back().spend.amount > 0 &&
                     spend.at - use_opened_ <= memory / uses_per_memory && uses_.back().of_share == bool(share_gate_);
  if (joins) {
    uses_.back().spend = {std::max(spend.at, uses_.back().spend.at), uses_.back().spend.amount + spend.amount};
    return;
  }
  // With the store away nobody collects them. A refund can be done without.
  if (terms_.apart && spend.amount < 0) return;
  if (terms_.apart && !lasts()) std::erase_if(uses_, [&](const auto& use) { return use.spend.at + memory < now; });
  use_opened_ = spend.at;
  uses_.push_back({spend, 0, bool(share_gate_)});
}

void Lease::answered(Seconds now, Hold& /*hold*/, const Feedback& feedback) {
  if (feedback.quota_used || feedback.quota_left) least_used_ = whole_.surely_used(now);
}

void Lease::finished(Seconds now, Hold& hold, bool sent, const std::optional<Usage>& usage) {
  if (is_slots() || !sent) {
    out_ -= hold.amount;
    if (lasts() || !terms_.apart) left_ += hold.amount;
    idle_since_ = now;
    if (dues_ > 0) terms_.due = now;
    if (is_slots() && !std::exchange(may_be_idle, true)) terms_.maybe_idle.emplace_back(this);
    return pay_dues();
  }
  if (!usage || whole_.limit().unit == Unit::requests) return;
  const double excess = usage->input + usage->output - hold.amount;
  const bool is_bucket = whole_.limit().kind == Limit::Kind::bucket;
  record(now, excess > 0 ? Spend{now, excess} : Spend{hold.stamp, is_bucket ? -whole_.last_refund : excess});
  if (need_ > 0 || last_.others_waiting > 0) ask_by(std::max(now, reported_at + gap_between_asks(now)));
}

// A slot or a place in a window is lost for as long as it lies unused. If others want it, it is kept
// only for a client's next call to arrive, or for a waiting call's other leases.
Seconds Lease::idle_goes_back_at() const {
  if (!is_contested_ || left_ == 0 || terms_.apart || !(is_slots() || is_window())) return never;
  return idle_since_ + (terms_.has_waiters || is_window() ? 0.02 : 0.003);
}

void Lease::pay_dues() {
  const double paid = std::min(dues_, left_);
  dues_ -= paid;
  left_ -= paid;
}

// A crash forfeits a quota's lease.
double Lease::largest_batch() const {
  return whole_.limit().kind == Limit::Kind::calendar ? std::floor(whole_.size() / 100) : whole_.size();
}

// What to have in hand, so that calls need not wait for the store.
double Lease::stock() const {
  if (is_slots()) return 0;
  const Seconds span = is_contested_ ? contested_stock_span : stock_span;
  return std::floor(std::min({pace_ * span, largest_batch(), whole_.size() / 2}));
}

void Lease::measure_pace(Seconds now) {
  const Seconds span = std::clamp(now - std::exchange(measured_at_, now), 0.0, 3600.0);
  const double taken = std::exchange(taken_, 0);
  const auto fade = [&](double pace, Seconds memory) { return pace * std::exp(-span / memory) + taken / memory; };
  pace_ = fade(pace_, stock_span);
  lasting_pace_ = fade(lasting_pace_, std::clamp(whole_.memory(now), 3.0, 600.0));
}

void Lease::give_back_surplus(Seconds now) {
  if (now + epsilon >= idle_goes_back_at()) left_ = 0;
  if (need_ > 0 || now < std::max(granted_at_, trimmed_at_) + least_tenure) return;
  left_ = is_slots() ? std::max(0.0, left_ - least_left_) : std::min(left_, stock());
  least_left_ = left_;
  trimmed_at_ = now;
}

LeaseRequest Lease::request(Seconds now, std::uint64_t serial, double waiting, bool retiring) {
  reported_at = now;
  measure_pace(now);
  LeaseRequest asked{whole_.id, whole_.limit().kind, whole_.size(), whole_.memory(now), whole_.period_end(now)};
  asked.confirmed = confirmed_;
  asked_in_ = serial;
  for (LeaseRequest::Use& use : uses_) {
    if (use.of_share && terms_.apart && !retiring) continue;
    if (use.serial == 0) use.serial = serial;
    asked.uses.push_back({{use.spend.at - now, use.spend.amount}, use.serial});
  }
  if (retiring) {
    left_ = share_ = lasting_pace_ = last_.others_held = 0;
  } else if (!terms_.apart) {
    give_back_surplus(now);
    asked.need = std::max(0.0, need_ - left_);
    const double wanted = std::max({need_, std::min(need_ * waiting, largest_batch()), stock()});
    // A slot that is being handed back must not be taken again in the same breath.
    const bool may_ask = !is_slots() || now >= ask_after_;
    const bool is_in_use = !is_contested_ || now < taken_at_ + contested_stock_span / 4;
    if (may_ask && (asked.need > 0 || (left_ < stock() / 2 && is_in_use))) asked.want = std::ceil(wanted - left_);
    const double total = lasting_pace_ + last_.others_pace;
    const double part = total > epsilon ? lasting_pace_ / total : 1 / terms_.replicas;
    if (!lasts()) asked.share = std::round(asked.size * (evenly_shared / terms_.replicas + (1 - evenly_shared) * part));
    share_ = std::min(share_, asked.share);
  } else {
    asked.share = share_;
  }
  need_ = 0;
  asked.held = left_ + out_;
  asked.pace = lasting_pace_;
  asked.least_used = std::exchange(least_used_, 0);
  asked.restores = restores_ && !is_slots();
  if (asked.restores) {
    asked.known = whole_.spends(now);
    asked.known.push_back({now, last_.others_held});
    for (Spend& spend : asked.known) spend.at -= now;
  }
  return asked;
}

// Asking less often costs a bucket nothing until it is full, and costs a window that share of its period.
Seconds Lease::gap_between_asks(Seconds now) {
  constexpr Seconds shortest = 0.003;
  constexpr Seconds longest = 0.05;
  const double share = whole_.limit().kind == Limit::Kind::bucket ? 0.1 : 0.005;
  if (is_slots()) return out_ > 0 ? 2 * shortest : shortest;
  return std::clamp(whole_.memory(now) * share, shortest, longest);
}

void Lease::granted(Seconds now, const LeaseRequest& asked, const LeaseGrant& grant, double jitter) {
  std::erase_if(uses_, [](const LeaseRequest::Use& use) { return use.serial != 0; });
  std::vector<Spend> spends = grant.spends;
  for (Spend& spend : spends) spend.at += now;
  for (const LeaseRequest::Use& use : uses_) {
    if (use.spend.amount > 0) spends.push_back(use.spend);
  }
  // An answer about a period that has just ended says nothing of this one.
  if (asked.period_end == whole_.period_end(now)) whole_.assume(now, spends);
  if (const double untold = least_used_ - whole_.surely_used(now); untold > 0)
    whole_.charge(now, {now, untold}, nullptr);
  confirmed_ = asked_in_;

  last_ = {.others_held = grant.others_held, .others_waiting = grant.others_waiting, .others_pace = grant.others_pace};
  restores_ = false;
  left_ += grant.amount;
  const double held_before = std::exchange(on_record_, asked.held + grant.amount);
  if (asked.held < held_before && is_slots()) granted_at_ = std::max(granted_at_, now - least_tenure);
  if (!terms_.apart) share_ = grant.share;
  if (grant.amount > 0) granted_at_ = idle_since_ = now;
  const bool is_short = grant.amount < asked.want || (grant.others_waiting > 0 && !is_slots());
  const Seconds next_turn = now + gap_between_asks(now) * (1 + grant.others_waiting) * (0.5 + jitter);
  if (asked.want > 0) ask_after_ = is_short ? next_turn : now;
  need_ = dues_ = 0;  // calls that still wait will say so again
  const bool is_scarce = is_window() && terms_.replicas > 1 && whole_.available(now) < whole_.size() / 2;
  if (grant.others_waiting > 0 || is_scarce) contested_until_ = now + (is_window() ? whole_.memory(now) : 0);
  is_contested_ = now <= contested_until_;
  if (is_contested_ && !std::exchange(may_be_idle, true)) terms_.maybe_idle.emplace_back(this);
  if (!is_slots() || grant.others_waiting == 0) return;

  const double fair = std::ceil(whole_.size() / (1 + grant.others_waiting));
  const bool has_had_its_turn = now > granted_at_ + slot_tenure * (0.5 + jitter);
  dues_ = std::max(left_ + out_ - fair, has_had_its_turn ? std::min(1.0, left_ + out_) : 0);
  if (dues_ > 0 && left_ > 0) terms_.due = now;
  if (dues_ > 0) ask_after_ = next_turn;
  pay_dues();
}

// Whatever was not known to be in use may have been taken since, so the share starts out spent.
void Lease::fall_back(Seconds now, Seconds others_stop) {
  restores_ = true;
  if (lasts() || share_gate_) return;
  left_ = 0;
  if (share_ < 1) return;
  const double part = share_ / whole_.size();
  Limit limit = whole_.limit();
  limit.amount *= part;
  limit.burst *= part;
  share_gate_ = Allowance::make(std::make_shared<const Limit>(std::move(limit)), {});
  double unknown = share_;
  for (const Spend& spend : is_window() ? whole_.spends(now) : std::vector<Spend>()) {
    if (spend.at + whole_.limit().per <= others_stop) continue;
    share_gate_->charge(now, {spend.at, spend.amount * part}, nullptr);
    unknown -= spend.amount * part;
  }
  if (unknown > 0) share_gate_->charge(now, {others_stop, unknown}, nullptr);
}

}  // namespace penstock::pacing
