#pragma once

#include "pacing/key_pool.h"

namespace penstock::pacing {

struct KeyReport {
  std::string name;
  std::string account;
  Reason held_by = Reason::none;  // none: in use
  Seconds held_for = 0;
  std::vector<Gauge> gauges;
  std::array<std::uint64_t, verdict_names.size()> attempts{};
};

// An upstream's state at one moment, for people and for metrics.
struct Report {
  std::size_t queued = 0;
  double in_flight = 0;
  double window = 0;
  bool paused = false;
  double replicas = 0;  // 0: there is no shared store
  bool apart = false;
  Reason holding = Reason::none;  // what the waiting calls are waiting for
  std::vector<Gauge> gauges;
  std::vector<KeyReport> keys;
};

// Fills in all that the pool knows.
Report report_on(KeyPool& pool, Seconds now);

}  // namespace penstock::pacing
