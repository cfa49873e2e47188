#include <algorithm>

#include "pacing/allowance_kinds.h"

namespace penstock::pacing {
namespace {

// Time zones span 26 hours, so by then the provider's month has turned too, wherever it keeps its calendar.
constexpr Seconds zone_spread = 26 * 3600;
constexpr std::uint64_t in_company = 0;

}  // namespace

double CalendarQuota::used(Seconds now) {
  const Seconds wall = now + surroundings_.wall_offset;
  if (wall + epsilon >= current_.end) {
    previous_ = current_;
    current_ = {limit().period_end(wall + 1e-3), spilled_};
    spilled_ = doubted_ = 0;
  } else if (wall < previous_.end - 1) {
    current_ = {previous_.end, previous_.used + current_.used};
    previous_ = {};
  } else if (doubted_ > 0 && wall + epsilon >= previous_.end + zone_spread) {
    current_.used = std::max(0.0, current_.used - doubted_);
    doubted_ = 0;
  }
  return current_.used;
}

Seconds CalendarQuota::free_at(Seconds now, double level) {
  used(now);
  const bool doubt_frees = doubted_ > 0 && current_.used - doubted_ <= level;
  return std::min(current_.end, doubt_frees ? previous_.end + zone_spread : never) - surroundings_.wall_offset;
}

double CalendarQuota::refill(Seconds now, Seconds by) {
  const double spent = used(now);
  const Seconds wall = by + surroundings_.wall_offset + epsilon;
  if (wall < current_.end) return wall >= previous_.end + zone_spread ? doubted_ : 0;
  return std::max(spent, size()) + size() * std::floor((wall - current_.end) / limit().per);
}

Seconds CalendarQuota::period_end(Seconds now) {
  used(now);
  return current_.end;
}

void CalendarQuota::retune(Seconds now, std::shared_ptr<const Limit> limit) {
  used(now);
  Allowance::retune(now, std::move(limit));
  current_.end = std::max(previous_.end, this->limit().period_end(now + surroundings_.wall_offset));
}

void CalendarQuota::restart(Seconds now, Spend first) {
  used(now);
  current_.used = first.amount + doubted_;
}

void CalendarQuota::charge(Seconds now, Spend spend, Hold* hold) {
  used(now);
  const Seconds wall = spend.at + surroundings_.wall_offset;
  if (spend.at < now && limit().period_end(wall) < current_.end) return;
  current_.used += spend.amount;
  if (wall >= current_.end) spilled_ += spend.amount;
  if (hold != nullptr) hold->stamp = current_.end;
}

void CalendarQuota::take(Seconds now, const Ask& ask, Hold& hold) {
  Allowance::take(now, ask, hold);
  ++takes_;
  hold.mark = open_++ == 0 ? takes_ : in_company;
}

void CalendarQuota::answered(Seconds now, Hold& hold, const Feedback& feedback) {
  if (!(feedback.quota_used || feedback.quota_left) || limit().unit != Unit::requests ||
      limit().scope == Scope::upstream)
    return;
  const double ours = used(now);
  const double theirs = std::max(feedback.quota_used.value_or(0), size() - feedback.quota_left.value_or(size()));
  if (hold.stamp != current_.end) return;
  // With other calls under way a lower count may just be stale.
  if (theirs == ours || (theirs < ours && hold.mark != takes_)) return;
  const bool may_be_last_period = now + surroundings_.wall_offset < previous_.end + zone_spread;
  doubted_ = may_be_last_period && theirs >= previous_.used ? previous_.used : 0;
  current_.used = theirs;
  drawn += std::max(0.0, theirs - ours);
}

void CalendarQuota::finished(Seconds now, Hold& hold, bool sent, const std::optional<Usage>& usage) {
  --open_;
  Allowance::finished(now, hold, sent, usage);
}

void CalendarQuota::refund(Seconds now, const Hold& hold, double amount) {
  used(now);
  if (hold.stamp == current_.end) current_.used -= amount;
}

void CalendarQuota::list(Seconds now, std::vector<Spend>& out) {
  if (used(now) > 0) out.push_back({std::max(now, previous_.end - surroundings_.wall_offset), current_.used});
}

}  // namespace penstock::pacing
