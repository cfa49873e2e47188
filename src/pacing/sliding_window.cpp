#include <algorithm>

#include "pacing/allowance_kinds.h"

namespace penstock::pacing {
namespace {

// Spends this close together share an entry, dated by the last, so memory does not grow with the rate.
constexpr double entries_per_window = 1024;
constexpr double entries_when_listed = 64;

}  // namespace

Seconds SlidingWindow::margin() const { return std::clamp(limit().per / 20, usual_margin / 2, usual_margin); }

double SlidingWindow::used(Seconds now) {
  while (!spends_.empty() && spends_.front().at + limit().per <= now + epsilon) {
    used_ -= spends_.front().amount;
    spends_.pop_front();
  }
  return used_;
}

Seconds SlidingWindow::free_at(Seconds now, double level) {
  double left = used(now);
  for (std::uint64_t serial = spends_.first(); serial < spends_.end(); ++serial) {
    left -= spends_[serial].amount;
    if (left <= level + epsilon) return spends_[serial].at + limit().per;
  }
  return now;
}

// Each unit can be used once when it is next free, and once more each period after that.
double SlidingWindow::refill(Seconds now, Seconds by) {
  const double periods = std::floor((by - now) / limit().per);
  const Seconds rest = by - periods * limit().per;
  double freed = 0;
  for (std::uint64_t serial = spends_.first(); serial < spends_.end(); ++serial) {
    if (spends_[serial].at + limit().per > rest + epsilon) break;
    freed += spends_[serial].amount;
  }
  return periods * size() + freed;
}

void SlidingWindow::restart(Seconds now, Spend first) {
  while (!spends_.empty()) spends_.pop_front();
  used_ = 0;
  if (first.amount > 0) charge(now, first, nullptr);
}

void SlidingWindow::charge(Seconds /*now*/, Spend spend, Hold* hold) {
  if (spends_.empty() || spend.at - newest_opened_ > limit().per / entries_per_window) {
    newest_opened_ = spend.at;
    spends_.push({spend.at, 0});
  }
  spends_.back() = {std::max(spend.at, spends_.back().at), spends_.back().amount + spend.amount};
  used_ += spend.amount;
  if (hold != nullptr) hold->serial = spends_.end() - 1;
}

void SlidingWindow::refund(Seconds /*now*/, const Hold& hold, double amount) {
  if (!spends_.holds(hold.serial)) return;
  spends_[hold.serial].amount -= amount;
  used_ -= amount;
}

void SlidingWindow::list(Seconds now, std::vector<Spend>& out) {
  used(now);
  Seconds opened = -never;
  for (std::uint64_t serial = spends_.first(); serial < spends_.end(); ++serial) {
    const Spend& spend = spends_[serial];
    if (spend.at - opened > limit().per / entries_when_listed) {
      opened = spend.at;
      out.emplace_back();
    }
    out.back() = {spend.at, out.back().amount + spend.amount};
  }
}

}  // namespace penstock::pacing
