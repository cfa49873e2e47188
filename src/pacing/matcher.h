#pragma once

#include "pacing/wait_queue.h"

namespace penstock::pacing {

// Finds a key for a lane's first call, and remembers which keys are blocked so that none is asked twice in vain.
//
// A key that blocks every call rests for the whole pool. One that blocks a call for its size or its reserve rests for
// that priority and those below, which keeps small calls from starving a large one. Any other block rests in the lane.
class Matcher {
 public:
  Matcher(KeyPool& pool, WaitQueue& queue);

  // On success the call holds every gate on its way; otherwise it holds none.
  bool try_permit(Seconds now, Lane& lane, Call& call, const Ask& ask);
  // No lane of this priority or below can be served.
  bool exhausted(Priority priority) const;
  // Some key that the lane could use is blocked for the pool, so the pool must wake it.
  bool depends_on_pool(const Lane& lane) const;

  void gate_changed(Gate& gate) {
    if (!gate.sleepers.empty()) wake_sleepers(gate);
  }
  // The lane's first call has gone. With `all` false, only a few keys are woken early.
  void drop_claims(Lane& lane, bool all);
  void wake_due(Seconds now);
  void reset();
  Seconds next_alarm() const;

  Reason last_reason() const { return last_reason_; }
  bool short_of_tokens() const { return short_of_tokens_; }
  bool met_too_large() const { return met_too_large_; }

 private:
  using Rests = std::array<const Resting*, 5>;

  std::size_t shared_rests(Priority priority, Rests& out) const;
  bool passes(Seconds now, Lane& lane, const Ask& ask, std::size_t first_stop);
  void rest(Lane& lane, const Stop& stop, const Wait& wait, const Ask& ask, bool claimed_by_other);
  void wake_sleepers(Gate& gate);
  void wake(Resting& resting, KeyRange keys);

  KeyPool& pool_;
  WaitQueue& queue_;
  // The pool's, then one for each priority.
  std::array<std::shared_ptr<Resting>, 1 + priority_names.size()> shared_;
  std::vector<Stop> stops_;
  std::uint32_t cursor_ = 0;
  Reason last_reason_ = Reason::none;
  bool short_of_tokens_ = false;
  bool met_too_large_ = false;
};

}  // namespace penstock::pacing
