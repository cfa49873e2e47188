#include "pacing/allowance.h"

#include "pacing/allowance_kinds.h"

namespace penstock::pacing {
namespace {

Reason reason_for(const Limit& limit) {
  if (limit.kind == Limit::Kind::concurrency) return Reason::stated_concurrency;
  if (limit.kind == Limit::Kind::calendar) return Reason::calendar_quota;
  return limit.unit == Unit::requests ? Reason::stated_rate : Reason::stated_tokens;
}

}  // namespace

boost::intrusive_ptr<Allowance> Allowance::make(std::shared_ptr<const Limit> limit, const Surroundings& surroundings) {
  switch (limit->kind) {
    case Limit::Kind::bucket: return new Bucket(std::move(limit));
    case Limit::Kind::window: return new SlidingWindow(std::move(limit));
    case Limit::Kind::calendar: return new CalendarQuota(std::move(limit), surroundings);
    case Limit::Kind::concurrency: break;
  }
  return new Slots(std::move(limit));
}

Wait Allowance::wait(Seconds now, const Ask& ask) {
  const double amount = ask.cost.in(limit_->unit);
  if (amount > size()) return {never, Reason::too_large, true};
  const double need = limit_->kind == Limit::Kind::concurrency ? amount : ask.need(amount, size());
  const double level = size() - in_transit_ - need;
  if (used(now) <= level + epsilon) return {};
  return {level < -epsilon ? never : free_at(now, level), reason_for(*limit_), limit_->unit != Unit::requests};
}

Seconds Allowance::turnaround(Seconds now, const Ask& ask) {
  if (limit_->kind == Limit::Kind::concurrency) return 1;  // a slot may come free at any moment
  if (limit_->kind != Limit::Kind::bucket) return memory(now);
  return (ask.cost.in(limit_->unit) - available(now)) * limit_->per / limit_->amount;
}

double Allowance::capacity(Seconds now, Seconds by, const Ask& ask) {
  const double amount = ask.cost.in(limit_->unit);
  if (amount > size()) return 0;
  if (limit_->kind == Limit::Kind::concurrency) return unlimited;
  // What is in transit, or reserved on an estimate, may yet come back.
  const double returnable = by > now ? std::max(in_transit_, unsettled_) : 0;
  return ask.calls_within(available(now) + returnable + refill(now, by), ask.need(amount, size()), limit_->unit);
}

void Allowance::take(Seconds /*now*/, const Ask& ask, Hold& hold) {
  hold.amount = ask.cost.in(limit_->unit);
  in_transit_ += hold.amount;
  drawn += hold.amount;
  if (limit_->unit != Unit::requests) unsettled_ += hold.amount;
}

void Allowance::written(Seconds now, Hold& hold) {
  in_transit_ -= hold.amount;
  charge(now, {now + margin(), hold.amount}, &hold);
}

void Allowance::finished(Seconds now, Hold& hold, bool sent, const std::optional<Usage>& usage) {
  if (!sent) in_transit_ -= hold.amount;
  if (limit_->unit == Unit::requests) return;
  unsettled_ -= hold.amount;
  if (!sent || !usage) return;
  const double excess = usage->input + usage->output - hold.amount;
  if (excess > 0) {
    charge(now, {now, excess}, nullptr);
    drawn += excess;
  } else {
    last_refund = used(now);
    refund(now, hold, -excess);
    last_refund -= used(now);
  }
}

void Allowance::inherit(Seconds now, const std::vector<Spend>& spends) {
  const double most = limit_->kind == Limit::Kind::bucket ? size() : unlimited;
  for (const Spend& spend : spends) charge(now, {spend.at, std::min(spend.amount, most)}, nullptr);
}

void Allowance::assume(Seconds now, const std::vector<Spend>& spends) {
  restart(now, spends.empty() ? Spend{now} : spends.front());
  for (std::size_t index = 1; index < spends.size(); ++index) charge(now, spends[index], nullptr);
}

void Allowance::describe(Seconds now, std::vector<Gauge>& out) {
  Gauge gauge{limit_->label, partition, true, size(), std::max(0.0, std::floor(available(now) + epsilon)), {}};
  if (const Seconds at = clear_at(now); at != never && at > now) gauge.full_in = at - now;
  out.push_back(std::move(gauge));
}

void Allowance::retune(Seconds /*now*/, std::shared_ptr<const Limit> limit) { limit_ = std::move(limit); }

std::vector<Spend> Allowance::spends(Seconds now) {
  std::vector<Spend> out;
  list(now, out);

  return out;
}

}  // namespace penstock::pacing
