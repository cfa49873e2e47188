#include "pacing/trail.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace penstock::pacing {
namespace {

constexpr std::size_t marks_per_doubling = 4;
constexpr int most_doublings = 16;

}  // namespace

void Trail::restart(Mark here) {
  start_ = after_lull_ = here;
  last_at_ = here.at;
  marks_.clear();
  noted_ = 0;
}

// Every second call goes to the first level, every fourth to the next, and so on. Each level is a small ring.
void Trail::note(Mark here) {
  if (2 * (here.at - std::exchange(last_at_, here.at)) * noted_ >= here.at - start_.at) after_lull_ = here;
  const int level = std::min(std::countr_zero(++noted_), most_doublings);
  const std::size_t index = level * marks_per_doubling + (noted_ >> (level + 1)) % marks_per_doubling;
  if (index >= marks_.size()) marks_.resize((level + 1) * marks_per_doubling, start_);
  marks_[index] = here;
}

Mark Trail::drop_quiet_start(Mark here, Seconds pause) {
  const auto pressure = [&](Mark from) { return (here.accepted - from.accepted) / (here.at - from.at + pause); };
  Mark rush = start_;
  for (const Mark& from : marks_) {
    if (from.at <= here.at && pressure(from) > pressure(rush)) rush = from;
  }
  // The marks are sparse, and this one is exact if the rush had no lull of its own.
  if (after_lull_.at <= rush.at && pressure(after_lull_) > 0.8 * pressure(rush)) rush = after_lull_;
  if (pressure(start_) < 0.8 * pressure(rush)) start_ = rush;
  return start_;
}

std::vector<Stretch> Trail::stretches(Mark here) const {
  std::vector<Stretch> all{{here.at - start_.at, here.accepted - start_.accepted}};
  for (const Mark& from : marks_) {
    if (from.at > start_.at && from.at <= here.at) all.push_back({here.at - from.at, here.accepted - from.accepted});
  }
  return all;
}

}  // namespace penstock::pacing
