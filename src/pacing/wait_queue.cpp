#include "pacing/wait_queue.h"

#include <algorithm>
#include <utility>

namespace penstock::pacing {
namespace {

constexpr std::size_t idle_lanes_kept = 2048;
// A lane that was blocked for long may catch up by this many turns, and no more.
constexpr double most_turns_owed = 64;

std::uint64_t lane_id(std::uint64_t kin, Priority priority) { return mix(kin, static_cast<int>(priority)) | 1U; }

}  // namespace

Lane& WaitQueue::lane_for(const Call::Request& request, KeyPool& pool) {
  const std::uint64_t model = Subject::hash_or_none(request.model);
  const std::uint64_t resource = Subject::hash_or_none(request.resource);
  const std::uint64_t matches = pool.matches(request.method, request.path);
  const bool impatient = request.patience <= 0;
  std::uint64_t kin = impatient ? 1 : 2;
  for (const std::uint64_t part : {model, resource, matches, request.client, request.pin, request.avoid}) {
    kin = mix(kin, part);
  }
  const std::uint64_t id = lane_id(kin, request.priority);
  if (last_lane_ != nullptr && last_lane_->id == id) return *last_lane_;
  if ((last_lane_ = find(id)) != nullptr) return *last_lane_;

  if (lanes_.size() >= tidy_at_) {
    std::erase_if(lanes_, [](const auto& entry) { return entry.second.calls.empty(); });
    tidy_at_ = 2 * lanes_.size() + idle_lanes_kept;
  }
  Lane& lane = lanes_[id];
  lane.id = lane.resting->lane = id;
  lane.kin = kin;
  lane.flow = mix(request.client, static_cast<int>(request.priority));
  lane.subject = {Subject::name(request.model), Subject::name(request.resource), matches};
  lane.keys = pool.range_of(request.pin);
  lane.pinned = lane.keys.end != 0;
  if (!lane.pinned) lane.keys = {0, pool.size()};
  lane.impatient = impatient;
  lane.avoided = pool.range_of(request.avoid);
  lane.rank.priority = request.priority;
  return *(last_lane_ = &lane);
}

Lane* WaitQueue::find(std::uint64_t id) {
  const auto found = lanes_.find(id);
  return found == lanes_.end() ? nullptr : &found->second;
}

std::size_t WaitQueue::ahead_in(const Lane& lane) {
  std::size_t ahead = lane.calls.size();
  for (const Priority priority : {Priority::high, Priority::normal}) {
    const Lane* better = priority < lane.rank.priority ? find(lane_id(lane.kin, priority)) : nullptr;
    if (better != nullptr) ahead += better->calls.size();
  }
  return ahead;
}

void WaitQueue::push(Lane& lane, Call& call, Seconds deadline) {
  call.state = Call::State::waiting;
  call.lane = &lane;
  call.place = lane.calls.insert(call.request.again ? lane.calls.begin() : lane.calls.end(), &call);
  call.deadline = deadlines_.emplace_hint(deadlines_.end(), deadline, &call);
  lane.soonest_deadline = std::min(lane.soonest_deadline, deadline);
  if (lane.calls.size() > 1) return;
  ++busy_lanes_of_flow_[lane.flow];
  lane.rank.turn = std::max(lane.rank.turn, turn_[static_cast<std::size_t>(lane.rank.priority)]);
  lane.rank.serial = ++serial_;
  activate(lane);
}

void WaitQueue::remove(Call& call, double share) {
  Lane& lane = *std::exchange(call.lane, nullptr);
  const bool was_first = call.place == lane.calls.begin();
  lane.calls.erase(call.place);
  deadlines_.erase(call.deadline);
  if (!was_first) return;

  deactivate(lane);
  double& lanes_of_flow = busy_lanes_of_flow_[lane.flow];
  if (share > 0) {
    // A client's lanes split its turns, so naming more models earns it no more.
    double& turn = turn_[static_cast<std::size_t>(lane.rank.priority)];
    turn = std::max(turn, lane.rank.turn);
    lane.rank.turn = std::max(lane.rank.turn, turn - most_turns_owed) + share * lanes_of_flow / call.request.weight;
    lane.rank.serial = ++serial_;
  }
  if (lane.calls.empty()) {
    --lanes_of_flow;
    lane.soonest_deadline = never;
  }
  activate(lane);
}

std::vector<std::pair<Call*, Seconds>> WaitQueue::take_all() {
  std::vector<std::pair<Call*, Seconds>> all;
  for (const auto& [id, lane] : lanes_) {
    for (Call* call : lane.calls) all.emplace_back(call, call->deadline->first);
  }
  *this = {};
  return all;
}

void WaitQueue::activate(Lane& lane) {
  if (lane.active || lane.calls.empty()) return;
  lane.active = true;
  active_.emplace(lane.rank, &lane);
}

void WaitQueue::deactivate(Lane& lane) {
  if (std::exchange(lane.active, false)) active_.erase(lane.rank);
}

void WaitQueue::sleep(Lane& lane, bool awaits_pool) {
  deactivate(lane);
  if (awaits_pool && !std::exchange(lane.awaits_pool, true)) awaiting_pool_.push_back(lane.id);
  if (lane.resting->next_alarm() < lane.alarm) {
    lane.alarm = lane.resting->next_alarm();
    alarms_.emplace(lane.alarm, lane.id);
  }
}

void WaitQueue::wake_due(Seconds now) {
  for (; !alarms_.empty() && alarms_.top().first <= now + epsilon; alarms_.pop()) {
    Lane* lane = find(alarms_.top().second);
    if (lane == nullptr || lane->alarm != alarms_.top().first) continue;
    lane->alarm = never;
    activate(*lane);
  }
}

void WaitQueue::wake_those_awaiting_pool() {
  for (const std::uint64_t id : awaiting_pool_) {
    if (Lane* lane = find(id)) {
      lane->awaits_pool = false;
      activate(*lane);
    }
  }
  awaiting_pool_.clear();
}

Call* WaitQueue::first_expired(Seconds now) {
  return deadlines_.empty() || deadlines_.begin()->first > now + epsilon ? nullptr : deadlines_.begin()->second;
}

Seconds WaitQueue::next_event() const {
  if (deadlines_.empty()) return never;
  return std::min(deadlines_.begin()->first, alarms_.empty() ? never : alarms_.top().first);
}

std::vector<Lane*> WaitQueue::busy_lanes() {
  std::vector<Lane*> busy;
  for (auto& [id, lane] : lanes_) {
    if (!lane.calls.empty()) busy.push_back(&lane);
  }
  return busy;
}

}  // namespace penstock::pacing
