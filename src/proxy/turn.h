#pragma once

#include <algorithm>

#include "proxy/upstream.h"

namespace penstock::proxy {

// Holds the lock for one visit to the scheduler, and then carries out what the scheduler decided.
class Upstream::Turn {
 public:
  explicit Turn(Upstream& upstream, Seconds at = net::monotonic_clock())
      : upstream_(upstream), lock_(upstream.mutex_), now(upstream.now_ = std::max(upstream.now_, at)) {
    if (constexpr Seconds wall_clock_trusted_for = 0.05; now - upstream.wall_read_at_ > wall_clock_trusted_for) {
      upstream.wall_read_at_ = now;
      upstream.scheduler_.set_wall_offset(now, net::wall_clock() - net::monotonic_clock());
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { upstream_.follow_up(); }

 private:
  Upstream& upstream_;
  std::lock_guard<std::mutex> lock_;

 public:
  const Seconds now;
};

}  // namespace penstock::proxy
