#pragma once

#include <compare>
#include <map>
#include <queue>
#include <tuple>
#include <unordered_map>

#include "pacing/call.h"

namespace penstock::pacing {

// A lane's place in the order of service: lower goes first.
struct Rank {
  Priority priority = Priority::normal;
  double turn = 0;
  std::uint64_t serial = 0;

  bool operator<(const Rank& other) const {
    return std::tie(priority, turn, serial) < std::tie(other.priority, other.turn, other.serial);
  }
};

// Calls that are alike in all that decides their turn, first come first served. A blocked lane holds up no other.
struct Lane {
  struct Claim {
    GateRef gate;
    KeyRange keys;
  };

  std::uint64_t id = 0;
  std::uint64_t kin = 0;  // the same for lanes that differ only in priority
  std::uint64_t flow = 0;
  Subject subject;
  KeyRange keys;
  bool pinned = false;
  bool impatient = false;
  KeyRange avoided;
  Rank rank;

  std::list<Call*> calls;
  Seconds soonest_deadline = never;  // or sooner
  std::shared_ptr<Resting> resting = std::make_shared<Resting>();
  std::vector<Claim> claims;  // where its first call is blocked for its size
  bool active = false;
  bool awaits_pool = false;
  Seconds alarm = never;

  // The last forecast that refused a call, for when another would cost too much.
  Seconds hopeless_at = -never;
  Seconds hopeless_until = -never;
  Reason hopeless_for = Reason::none;
};

// Keeps the waiting calls in order: by priority, then by weighted fair turns between clients.
//
// A lane with calls is either active (worth a look) or asleep until its alarm, a gate or the pool wakes it.
class WaitQueue {
 public:
  Lane& lane_for(const Call::Request& request, KeyPool& pool);
  Lane* find(std::uint64_t id);
  // The calls of this lane's kind that are sure to be served before a new one.
  std::size_t ahead_in(const Lane& lane);

  void push(Lane& lane, Call& call, Seconds deadline);
  // `share`: how much of a turn it took; 0 if it was not served.
  void remove(Call& call, double share);
  // Empties the queue, and returns what was in it with each deadline, in order.
  std::vector<std::pair<Call*, Seconds>> take_all();

  Lane* first_active() { return active_.empty() ? nullptr : active_.begin()->second; }
  void activate(Lane& lane);
  void sleep(Lane& lane, bool awaits_pool);
  void wake_due(Seconds now);
  void wake_those_awaiting_pool();

  Call* first_expired(Seconds now);
  Seconds next_event() const;
  Seconds last_deadline() const { return deadlines_.empty() ? -never : deadlines_.rbegin()->first; }
  std::size_t size() const { return deadlines_.size(); }
  std::vector<Lane*> busy_lanes();

 private:
  using Alarm = std::pair<Seconds, std::uint64_t>;

  void deactivate(Lane& lane);

  std::unordered_map<std::uint64_t, Lane> lanes_;
  Lane* last_lane_ = nullptr;
  std::size_t tidy_at_ = 0;
  std::map<Rank, Lane*> active_;
  std::vector<std::uint64_t> awaiting_pool_;
  std::priority_queue<Alarm, std::vector<Alarm>, std::greater<>> alarms_;
  std::multimap<Seconds, Call*> deadlines_;
  std::unordered_map<std::uint64_t, double> busy_lanes_of_flow_;
  std::array<double, priority_names.size()> turn_{};
  std::uint64_t serial_ = 0;
};

}  // namespace penstock::pacing
