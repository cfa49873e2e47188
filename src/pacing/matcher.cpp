#include "pacing/matcher.h"

#include <algorithm>

namespace penstock::pacing {
namespace {

// With a backlog, a key left resting until a large call would have fitted loses nothing: it is refilling.
constexpr std::size_t claims_dropped_early = 16;

std::size_t slot_of(Priority priority) { return 1 + static_cast<std::size_t>(priority); }

}  // namespace

Matcher::Matcher(KeyPool& pool, WaitQueue& queue) : pool_(pool), queue_(queue) { reset(); }

void Matcher::reset() {
  for (auto& resting : shared_) resting = std::make_shared<Resting>();
}

std::size_t Matcher::shared_rests(Priority priority, Rests& out) const {
  for (std::size_t slot = 0; slot <= slot_of(priority); ++slot) out[slot] = shared_[slot].get();
  return slot_of(priority) + 1;
}

bool Matcher::exhausted(Priority priority) const {
  Rests rests{};
  const Resting::Several all(rests.data(), shared_rests(priority, rests));
  return !Resting::next_awake(all, pool_.service(), 0) || !Resting::next_awake(all, {0, pool_.size()}, 0);
}

bool Matcher::depends_on_pool(const Lane& lane) const {
  const std::array<const Resting*, 1> own{lane.resting.get()};
  return !lane.pinned && Resting::next_awake(own, pool_.service(), 0) && Resting::next_awake(own, lane.keys, 0);
}

bool Matcher::try_permit(Seconds now, Lane& lane, Call& call, const Ask& ask) {
  met_too_large_ = false;
  lane.resting->wake_due(now);
  if (lane.avoided.end != 0) lane.resting->rest(lane.avoided, never);
  Rests rests{};
  std::size_t count = lane.pinned || lane.impatient ? 0 : shared_rests(lane.rank.priority, rests);
  rests[count++] = lane.resting.get();
  const Resting::Several all(rests.data(), count);

  stops_.clear();
  if (!Resting::next_awake(all, pool_.service(), 0)) return false;
  pool_.service_stops(now, lane.subject, KeyPool::Lookup::make, stops_);
  if (!passes(now, lane, ask, 0)) return false;

  const std::size_t service_stops = stops_.size();
  for (auto index = Resting::next_awake(all, lane.keys, cursor_); index;
       index = Resting::next_awake(all, lane.keys, *index + 1)) {
    Key& key = *pool_.keys[*index];
    stops_.resize(service_stops);
    pool_.key_stops(now, key, lane.subject, KeyPool::Lookup::make, stops_);
    pool_.group_stops(now, pool_.groups[key.group], lane.subject, KeyPool::Lookup::make, stops_);
    if (!passes(now, lane, ask, service_stops)) continue;

    if (!lane.pinned) cursor_ = *index + 1;
    call.key = &key;
    pool_.surroundings.count_call(now);
    for (const Stop& stop : stops_) {
      Hold& hold = call.holds.emplace_back();
      hold.gate = stop.gate;
      stop.gate->take(now, ask, hold);
    }
    return true;
  }
  return false;
}

bool Matcher::passes(Seconds now, Lane& lane, const Ask& ask, std::size_t first_stop) {
  const Stop* worst = nullptr;
  Wait longest;
  bool claimed_by_other = false;
  for (std::size_t index = first_stop; index < stops_.size(); ++index) {
    Gate& gate = *stops_[index].gate;
    Wait wait = gate.wait(now, ask);
    const bool claimed = gate.claimed_until > now + epsilon && gate.claimant != lane.id &&
                         gate.claim_priority <= lane.rank.priority && wait.reason != Reason::too_large;
    if (claimed) wait = {gate.claimed_until, Reason::stated_tokens};
    if (wait.until <= longest.until) continue;
    longest = wait;
    worst = &stops_[index];
    claimed_by_other = claimed;
  }
  if (!longest.blocks(now)) return true;
  rest(lane, *worst, longest, ask, claimed_by_other);
  return false;
}

void Matcher::rest(Lane& lane, const Stop& stop, const Wait& wait, const Ask& ask, bool claimed_by_other) {
  const bool too_large = wait.reason == Reason::too_large;
  met_too_large_ = met_too_large_ || too_large;
  // A key that is out for long is not what calls are waiting for, while others are in use.
  if (last_reason_ == Reason::none || wait.reason < Reason::spent || wait.reason == Reason::state_unavailable)
    last_reason_ = wait.reason;
  short_of_tokens_ = wait.by_size || claimed_by_other;

  const bool own = !stop.common || lane.pinned || lane.impatient || too_large || claimed_by_other;
  const bool for_all = !wait.by_size && ask.reserve == 0;
  const auto& resting = own ? lane.resting : shared_[for_all ? 0 : slot_of(lane.rank.priority)];
  resting->rest(stop.keys, wait.until);

  auto& sleepers = stop.gate->sleepers;
  // Alarms wake a sleeper without telling the gate, so a gate that never changes would collect them.
  if (sleepers.size() == sleepers.capacity() && sleepers.size() >= 64) {
    const auto identity = [](const Gate::Sleeper& sleeper) {
      return std::pair(sleeper.resting.lock().get(), sleeper.keys.begin);
    };
    std::ranges::sort(sleepers, {}, identity);
    const auto same = [&](const auto& left, const auto& right) { return identity(left) == identity(right); };
    sleepers.erase(std::unique(sleepers.begin(), sleepers.end(), same), sleepers.end());
    sleepers.reserve(2 * sleepers.size());
  }
  sleepers.push_back({resting, stop.keys});

  if (!wait.by_size) return;
  if (stop.gate->claimant != lane.id || too_large || stop.gate->claimed_until == -never) {
    lane.claims.push_back({stop.gate, stop.keys});
  }
  if (too_large || lane.impatient) return;
  stop.gate->claimant = lane.id;
  stop.gate->claim_priority = lane.rank.priority;
  stop.gate->claimed_until = wait.until;
}

void Matcher::drop_claims(Lane& lane, bool all) {
  std::size_t dropped = 0;
  for (const Lane::Claim& claim : lane.claims) {
    Gate& gate = *claim.gate;
    const bool mine = gate.claimant == lane.id;
    if (mine) gate.claimant = 0;
    if (!all && ++dropped > claims_dropped_early && mine && gate.claimed_until != never) continue;
    if (mine) gate.claimed_until = -never;
    wake(*lane.resting, claim.keys);
    gate_changed(gate);
  }
  lane.claims.clear();
}

void Matcher::wake_sleepers(Gate& gate) {
  for (const Gate::Sleeper& sleeper : gate.sleepers) {
    if (const auto resting = sleeper.resting.lock()) wake(*resting, sleeper.keys);
  }
  gate.sleepers.clear();
}

void Matcher::wake(Resting& resting, KeyRange keys) {
  resting.wake(keys);
  if (resting.lane == 0) {
    queue_.wake_those_awaiting_pool();
  } else if (Lane* lane = queue_.find(resting.lane)) {
    queue_.activate(*lane);
  }
}

void Matcher::wake_due(Seconds now) {
  for (const auto& resting : shared_) {
    if (resting->next_alarm() <= now + epsilon && resting->wake_due(now)) queue_.wake_those_awaiting_pool();
  }
}

Seconds Matcher::next_alarm() const {
  Seconds soonest = never;
  for (const auto& resting : shared_) soonest = std::min(soonest, resting->next_alarm());
  return soonest;
}

}  // namespace penstock::pacing
