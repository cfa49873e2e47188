#pragma once

// A batch of calls against a modelled provider, in virtual time.

#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "pacing/scheduler.h"

namespace penstock::simulation {

using pacing::Seconds;

struct Job {
  Seconds latency = 0;
  Seconds delay = 0;  // before the provider counts it
  double tokens = 0;
  Seconds due = 0;  // its client makes it no sooner
};

// One way for a provider to enforce a limit.
struct Enforcer {
  enum class Kind { bucket, fixed, sliding, slots };

  Kind kind = Kind::bucket;
  double size = 0;
  Seconds per = 1;  // for a bucket, the time it takes to fill
  pacing::Unit unit = pacing::Unit::requests;
  // Between these instants the caller gets only this share.
  Seconds squeeze_from = 0;
  Seconds squeeze_until = 0;
  double share = 1;
  double rival_rate = 0;  // drawn by another program

  double cost(const Job& job) const { return unit == pacing::Unit::requests ? 1 : job.tokens; }
  double remaining(Seconds now);
  Seconds reset(Seconds now);
  Seconds wait(Seconds now, const Job& job);
  void take(Seconds now, const Job& job);

  double spent = 0;
  Seconds seen = 0;
  std::deque<Seconds> ends;
};

enum class Signals { none, retry_after, exact_wait, duration, epoch, whole_seconds };

struct Scenario {
  std::vector<Enforcer> enforcers;
  std::vector<std::vector<std::size_t>> keys;  // the enforcers of each; two keys may share one
  std::size_t dead_keys = 0;
  std::vector<Job> jobs;
  std::size_t clients = 128;
  Signals signals = Signals::none;
  pacing::Policy policy;
};

struct Score {
  double pace = 0;     // the best possible time / the time taken
  double refused = 0;  // per job
  std::size_t lost = 0;
};

using Random = std::mt19937_64;
double between(Random& random, double low, double high);
std::vector<Job> jobs(Random& random, double count, Seconds latency, Seconds least_delay = 0);
pacing::KeySpec key_named(const std::string& name, const std::string& account = "");

// Called at each answer.
using Tracer = std::function<void(Seconds now, bool refused, pacing::Scheduler& scheduler)>;
Score play(Scenario scenario, const Tracer& tracer = {});

}  // namespace penstock::simulation
