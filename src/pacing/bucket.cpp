#include <algorithm>

#include "pacing/allowance_kinds.h"

namespace penstock::pacing {

Bucket::Bucket(std::shared_ptr<const Limit> limit) : Allowance(std::move(limit)) { derive(); }

void Bucket::derive() {
  rate_ = limit().amount / limit().per;
  // A margin longer than the bucket takes to fill would lower the steady rate, so a tiny bucket gets a tiny one.
  margin_ = std::min(usual_margin, (size() - 0.95) / rate_);
}

void Bucket::retune(Seconds now, std::shared_ptr<const Limit> limit) {
  debt_ = std::max(0.0, debt_ - rate_ * std::max(0.0, now - debt_at_));
  debt_at_ = std::max(debt_at_, now);
  Allowance::retune(now, std::move(limit));
  derive();
}

double Bucket::used(Seconds now) { return debt_ > 0 ? std::max(0.0, debt_ - rate_ * (now - debt_at_)) : 0; }

Seconds Bucket::free_at(Seconds now, double level) { return std::max(now, debt_at_ + (debt_ - level) / rate_); }

void Bucket::restart(Seconds now, Spend first) {
  debt_ = first.amount;
  debt_at_ = first.at;
  charge(now, {first.at, 0}, nullptr);  // notes the level, for refunds
}

void Bucket::charge(Seconds /*now*/, Spend spend, Hold* hold) {
  if (spend.at > debt_at_ || debt_ == 0) {
    debt_ = used(spend.at);
    debt_at_ = spend.at;
  }
  if (limit().unit != Unit::requests) {
    const double debt = debt_ + refunded_;
    while (!troughs_.empty() && troughs_.back().debt >= debt) troughs_.pop_back();
    troughs_.push({++charges_, debt});
    if (constexpr std::size_t most_troughs = 4096; troughs_.size() > most_troughs) {
      troughs_[troughs_.first() + 1].debt = troughs_.front().debt;
      troughs_.pop_front();
    }
    if (hold != nullptr) hold->mark = charges_;
  }
  debt_ += spend.amount;
}

// Had the call been charged less, the bucket might have overflowed since. Only what would have stayed comes back.
void Bucket::refund(Seconds /*now*/, const Hold& hold, double amount) {
  std::uint64_t low = troughs_.first();
  for (std::uint64_t high = troughs_.end(); low < high;) {
    const std::uint64_t middle = low + (high - low) / 2;
    if (troughs_[middle].charge > hold.mark) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  if (troughs_.holds(low)) amount = std::min(amount, std::max(0.0, troughs_[low].debt - refunded_));
  amount = std::min(amount, debt_);
  debt_ -= amount;
  refunded_ += amount;
}

void Bucket::list(Seconds now, std::vector<Spend>& out) {
  if (used(now) > 0) out.push_back({debt_at_, debt_});
}

}  // namespace penstock::pacing
