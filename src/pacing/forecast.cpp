#include "pacing/forecast.h"

#include <algorithm>
#include <utility>

namespace penstock::pacing {
namespace {

constexpr auto peek = KeyPool::Lookup::peek;
constexpr Seconds horizon = 400 * 86400;
constexpr std::size_t small_pool = 64;
constexpr Seconds budget_per_key = 1e-6;

bool is_avoided(const Lane& lane, std::uint32_t key) { return key >= lane.avoided.begin && key < lane.avoided.end; }

}  // namespace

void Forecast::count_work(Seconds now, std::size_t keys) {
  if (keys > small_pool) busy_until_ = std::max(busy_until_, now) + static_cast<double>(keys) * budget_per_key;
}

// Of the stops gathered since the last call.
double Forecast::least_capacity(Seconds now, Seconds by, const Ask& ask) {
  double calls = unlimited;
  for (const Stop& stop : stops_) calls = std::min(calls, stop.gate->capacity(now, by, ask));
  stops_.clear();
  return calls;
}

bool Forecast::fits(Seconds now, Seconds by, const Lane& lane, const Ask& ask, double calls) {
  pool_.service_stops(now, lane.subject, peek, stops_);
  if (least_capacity(now, by, ask) < calls) return false;

  double total = 0;
  std::uint32_t index = lane.keys.begin;
  while (index < lane.keys.end && total < calls) {
    Group& group = pool_.groups[pool_.keys[index]->group];
    pool_.group_stops(now, group, lane.subject, peek, stops_);
    const double of_group = std::min(calls, least_capacity(now, by, ask));
    const std::uint32_t end = std::min(group.keys.end, lane.keys.end);
    double of_keys = 0;
    for (; index < end && of_keys < of_group; ++index) {
      if (is_avoided(lane, index)) continue;
      pool_.key_stops(now, *pool_.keys[index], lane.subject, peek, stops_);
      of_keys += least_capacity(now, by, ask);
    }
    total += std::min(of_group, of_keys);
    if (total < calls) index = end;
  }
  count_work(now, index - lane.keys.begin);
  return total >= calls;
}

Wait Forecast::longest_wait(Seconds now, const Ask& ask) {
  Wait longest;
  for (const Stop& stop : stops_) {
    Wait wait = stop.gate->wait(now, ask);
    if (wait.until == never && wait.reason != Reason::too_large) {
      Allowance* allowance = stop.gate->as_allowance();
      wait.until = now + (allowance != nullptr ? allowance->turnaround(now, ask) : 1);
    }
    longest.extend(wait);
  }
  stops_.clear();
  return longest;
}

Forecast::Outlook Forecast::first_opening(Seconds now, const Lane& lane, const Ask& ask) {
  // A dead key is the explanation only if no key has a better one.
  const auto badness = [](const Wait& wait) {
    return std::pair(wait.reason == Reason::invalid || wait.reason == Reason::disabled, wait.until);
  };
  Wait best{never, Reason::invalid};
  for (std::uint32_t index = lane.keys.begin; index < lane.keys.end; ++index) {
    if (is_avoided(lane, index)) continue;
    Key& key = *pool_.keys[index];
    pool_.key_stops(now, key, lane.subject, peek, stops_);
    pool_.group_stops(now, pool_.groups[key.group], lane.subject, peek, stops_);
    if (const Wait wait = longest_wait(now, ask); badness(wait) < badness(best)) best = wait;
  }
  count_work(now, lane.keys.end - lane.keys.begin);
  pool_.service_stops(now, lane.subject, peek, stops_);
  best.extend(longest_wait(now, ask));
  return {std::max(0.0, best.until - now), best.reason};
}

Forecast::Outlook Forecast::outlook(Seconds now, const Lane& lane, const Ask& ask, double calls, Seconds line_ends) {
  Outlook outlook = first_opening(now, lane, ask);
  if (now + outlook.wait > line_ends) return outlook;
  if (calls <= 1 || outlook.wait == never || !fits(now, now + horizon, lane, ask, calls)) return outlook;
  Seconds too_soon = outlook.wait;
  Seconds enough = std::max(1.0, too_soon);
  while (enough < horizon && !fits(now, now + enough, lane, ask, calls)) too_soon = std::exchange(enough, 2 * enough);
  while (enough - too_soon > std::max(0.25, enough / 4096)) {
    const Seconds middle = (too_soon + enough) / 2;
    (fits(now, now + middle, lane, ask, calls) ? enough : too_soon) = middle;
  }
  outlook.wait = enough;
  return outlook;
}

}  // namespace penstock::pacing
