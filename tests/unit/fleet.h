#pragma once

// Many replicas and one provider, in virtual time. The store is a real Redis that is told what time it is.

#include <string>

#include "simulation.h"

namespace penstock::simulation {

struct Fleet {
  enum class Fault { none, store_away, store_emptied, replica_cut_off, replica_killed };

  std::size_t replicas = 3;
  std::string limits;  // as in a configuration
  Enforcer provider;
  Signals signals = Signals::none;
  std::size_t clients = 200;  // four in five call the first tenth of the replicas
  Seconds latency = 0.2;
  Seconds duration = 20;
  Fault fault = Fault::none;  // it befalls the store or the busiest replica
  Seconds fault_from = 6;
  Seconds fault_until = 12;
  std::size_t keys = 1;  // up to three, each with its own `provider`
};

struct FleetScore {
  double served = 0;
  double refused = 0;
  double served_in_fault = 0;
  double served_at_the_end = 0;  // in the last quarter
  double replicas_that_served = 0;
  double statements = 0;
  double store_cpu_seconds = 0;
};

// With one replica there is no store.
FleetScore play(const Fleet& fleet, int seed);

}  // namespace penstock::simulation
