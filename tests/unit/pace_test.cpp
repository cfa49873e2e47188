// How much of an allowance the default settings use, and how many calls are refused, across many kinds of limit.

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

#include "simulation.h"

namespace penstock::simulation {
namespace {

using Kind = Enforcer::Kind;

struct Case {
  std::string name;
  double least_pace;
  double most_refused;
  std::function<Scenario(Random&)> make;
};

void PrintTo(const Case& each, std::ostream* out) { *out << each.name; }

double whole(Random& random, double low, double high) { return std::floor(between(random, low, high + 1)); }

// `keys` keys, each with its own copy of the limits.
Scenario api(std::size_t keys, const std::vector<Enforcer>& limits, std::vector<Job> jobs, Signals signals = {}) {
  Scenario scenario;
  scenario.keys.resize(keys);
  for (auto& key : scenario.keys) {
    for (const Enforcer& limit : limits) {
      key.push_back(scenario.enforcers.size());
      scenario.enforcers.push_back(limit);
    }
  }
  scenario.jobs = std::move(jobs);
  scenario.signals = signals;
  scenario.policy.expects_readings = signals == Signals::duration;
  return scenario;
}

Scenario with(Scenario scenario, const std::function<void(Scenario&)>& change) {
  change(scenario);
  return scenario;
}

Scenario told(Scenario scenario) {
  const Enforcer& real = scenario.enforcers.front();
  pacing::Limit limit;
  limit.kind = real.kind == Kind::bucket ? pacing::Limit::Kind::bucket : pacing::Limit::Kind::window;
  limit.amount = limit.burst = real.size;
  limit.per = real.per;
  scenario.policy.limits = {limit};
  return scenario;
}

// A case whose provider has one limit of a size between `low` and `high`, and a batch of `rounds` times that.
Case simple(
    const std::string& name, double pace, double refused, Kind kind, double low, double high, Seconds per,
    double rounds, Seconds latency, Signals signals, std::size_t keys = 1,
    const std::function<void(Scenario&)>& change = [](Scenario&) {}) {
  return {name, pace, refused, [=](Random& random) {
            const double size = whole(random, low, high);
            const double count = size * rounds * static_cast<double>(keys);
            return with(api(keys, {{kind, size, per}}, jobs(random, count, latency), signals), change);
          }};
}

void tell(Scenario& scenario) { scenario = told(scenario); }

auto clients(std::size_t count) {
  return [=](Scenario& scenario) { scenario.clients = count; };
}

auto share_between(std::size_t keys_per_account) {
  return [=](Scenario& scenario) {
    for (std::size_t key = 0; key < scenario.keys.size(); ++key) scenario.keys[key] = {key / keys_per_account};
    scenario.jobs.resize(scenario.jobs.size() / keys_per_account);
  };
}

void squeeze(Scenario& scenario) {
  scenario.enforcers[0].squeeze_from = 5;
  scenario.enforcers[0].squeeze_until = 11;
  scenario.enforcers[0].share = 1.0 / 3;
}

constexpr Seconds lead_in = 150.7;  // off the beat of any window

void after_a_batch(Scenario& scenario) {
  const std::vector<Job> early = scenario.jobs;
  for (Job& job : scenario.jobs) job.due = lead_in;
  scenario.jobs.insert(scenario.jobs.begin(), early.begin(), early.end());
}

// This share of the limit for a few minutes, and then the batch.
auto after_using(double share) {
  return [=](Scenario& scenario) {
    const Seconds gap = scenario.enforcers[0].per / scenario.enforcers[0].size / share;
    std::vector<Job> early(static_cast<std::size_t>(lead_in / gap), scenario.jobs.front());
    Random random(early.size());
    for (std::size_t index = 0; index < early.size(); ++index)
      early[index].due = gap * (static_cast<double>(index) + between(random, 0, 1));
    for (Job& job : scenario.jobs) job.due = lead_in;
    scenario.jobs.insert(scenario.jobs.begin(), early.begin(), early.end());
  };
}

void move_far_away(Scenario& scenario) {
  for (Job& job : scenario.jobs) job.delay = 0.1 + 2 * job.delay;
}

std::vector<Case> cases() {
  using enum Signals;
  using enum Enforcer::Kind;
  return {
      simple("told_bucket", 0.98, 0, bucket, 15, 30, 1, 13, 0.2, none, 3, tell),
      simple("told_window", 0.95, 0, sliding, 30, 60, 2, 7, 0.2, none, 3, tell),
      simple("told_minute", 0.99, 0, sliding, 5, 500, 60, 10, 5, none, 2, tell),
      simple("told_day", 0.99, 0, sliding, 50, 500, 86400, 4, 30, none, 1, tell),
      {"headers_three_tiers", 0.97, 0.005,
       [](Random& random) {
         const std::array rates{whole(random, 5, 9), whole(random, 15, 25), whole(random, 40, 60)};
         Scenario scenario =
             api(3, {{bucket, 0, 2}}, jobs(random, (rates[0] + rates[1] + rates[2]) * 14, 0.3), duration);
         for (std::size_t key = 0; key < 3; ++key) scenario.enforcers[key].size = 2 * rates[key];
         return scenario;
       }},
      {"headers_tokens", 0.97, 0.005,
       [](Random& random) {
         const double rate = whole(random, 15000, 25000);
         return api(2, {{bucket, 1000, 2}, {bucket, 2 * rate, 2, pacing::Unit::tokens}},
                    jobs(random, rate * 28 / 575, 0.3), duration);
       }},
      simple("headers_window", 0.97, 0.005, fixed, 80, 140, 3, 4.9, 0.1, epoch, 2),
      simple("headers_distant", 0.95, 0.01, bucket, 40, 70, 2, 7, 0.5, duration, 2, move_far_away),
      simple("headers_shared_account", 0.97, 0.025, bucket, 100, 160, 2, 7, 0.3, duration, 4, share_between(4)),
      simple("headers_two_accounts", 0.96, 0.025, bucket, 60, 100, 2, 7, 0.3, duration, 4, share_between(2)),
      simple("headers_shared_window", 0.95, 0.025, fixed, 80, 140, 3, 4.9, 0.1, epoch, 3, share_between(3)),
      simple("headers_dead_keys", 0.97, 0.008, bucket, 50, 80, 2, 7, 0.3, duration, 2,
             [](Scenario& scenario) { scenario.dead_keys = 2; }),
      simple("headers_rival_program", 0.95, 0.025, bucket, 100, 160, 2, 5, 0.3, duration, 1,
             [](Scenario& scenario) { scenario.enforcers[0].rival_rate = scenario.enforcers[0].size / 5; }),
      simple("headers_squeeze", 0.95, 0.03, bucket, 100, 160, 2, 8, 0.3, duration, 1, squeeze),
      simple("headers_bucket_epoch", 0.95, 0.01, bucket, 60, 120, 3, 6, 0.2, epoch, 2),
      simple("headers_bucket_seconds", 0.95, 0.01, bucket, 60, 120, 4, 6, 0.2, whole_seconds, 2),
      simple("headers_window_duration", 0.95, 0.01, fixed, 80, 140, 3, 4.9, 0.2, duration, 2),
      simple("headers_window_seconds", 0.93, 0.01, fixed, 80, 140, 3, 4.9, 0.2, whole_seconds, 2),
      simple("headers_sliding_duration", 0.93, 0.01, sliding, 40, 70, 2, 8, 0.2, duration, 2),
      simple("headers_sliding_epoch", 0.93, 0.01, sliding, 40, 70, 5, 8, 0.2, epoch, 2),
      simple("headers_short_sliding_epoch", 0.88, 0.01, sliding, 40, 70, 2, 8, 0.2, epoch, 2),
      simple("headers_second_sliding_epoch", 0.88, 0.02, sliding, 8, 40, 1, 30, 0.2, epoch),
      simple("headers_second_bucket_epoch", 0.9, 0.01, bucket, 8, 40, 1, 30, 0.02, epoch, 3),
      simple("headers_sliding_seconds", 0.93, 0.01, sliding, 40, 70, 2, 8, 0.2, whole_seconds, 2),
      simple("headers_five_a_minute", 0.97, 0.02, bucket, 5, 5, 60, 40, 30, duration),
      simple("headers_minute_slow_calls", 0.97, 0.005, bucket, 100, 500, 60, 10, 20, duration, 3, clients(2000)),
      simple("headers_hour", 0.99, 0.005, fixed, 1000, 5000, 3600, 2.9, 0.3, epoch),
      simple("headers_day", 0.99, 0.005, bucket, 500, 1000, 86400, 3, 2, duration),
      simple("headers_fast", 0.93, 0.005, bucket, 5000, 5000, 1, 15, 0.1, duration, 1, clients(1000)),
      simple("silent_rate", 0.96, 0.035, bucket, 20, 40, 0.5, 40, 0.15, none),
      simple("silent_rate_three_keys", 0.95, 0.04, bucket, 10, 20, 0.5, 40, 0.15, none, 3),
      simple("silent_rate_shared", 0.93, 0.06, bucket, 20, 40, 0.5, 40, 0.15, none, 3, share_between(3)),
      simple("silent_rate_quick_calls", 0.95, 0.035, bucket, 20, 40, 0.5, 40, 0.005, none),
      simple("silent_rate_slow_calls", 0.93, 0.035, bucket, 10, 20, 1, 120, 20, none, 1, clients(1000)),
      simple("silent_five_a_minute", 0.95, 0.06, bucket, 5, 5, 60, 80, 30, none),
      simple("silent_tiny_bucket", 0.88, 0.04, bucket, 3, 3, 0.06, 330, 0.15, none),
      simple("silent_fast", 0.93, 0.035, bucket, 2500, 2500, 0.5, 30, 0.1, none, 1, clients(1000)),
      simple("silent_slots", 0.94, 0.02, slots, 8, 24, 0, 75, 0.25, none),
      simple("silent_slots_three_keys", 0.92, 0.04, slots, 3, 8, 0, 75, 0.25, none, 3),
      simple("silent_slots_slow_calls", 0.94, 0.025, slots, 8, 24, 0, 75, 30, none),
      simple("silent_slots_squeeze", 0.85, 0.03, slots, 12, 24, 0, 70, 0.25, none, 1, squeeze),
      simple("silent_squeeze", 0.91, 0.04, bucket, 30, 45, 0.5, 34, 0.15, none, 1, squeeze),
      simple("silent_sliding", 0.88, 0.06, sliding, 40, 70, 1, 20, 0.15, none),
      simple("silent_fixed", 0.88, 0.06, fixed, 40, 70, 1, 20, 0.15, none),
      simple("silent_sliding_minute", 0.85, 0.06, sliding, 60, 600, 60, 15, 1, none),
      simple("silent_fixed_minute", 0.88, 0.06, fixed, 60, 600, 60, 15, 1, none),
      {"silent_rate_and_slots", 0.9, 0.04,
       [](Random& random) {
         return api(1, {{bucket, whole(random, 20, 40), 0.5}, {slots, whole(random, 8, 20)}}, jobs(random, 1200, 0.25));
       }},
      {"no_limit", 0.95, 0, [](Random& random) { return with(api(1, {}, jobs(random, 1000, 2)), clients(200)); }},
      {"no_limit_quick_calls_three_keys", 0.9, 0, [](Random& random) { return api(3, {}, jobs(random, 60000, 0.02)); }},

      // These miss the goals in docs/pacing.md. Their figures here only keep them from getting worse.
      simple("silent_rate_distant", 0.92, 0.09, bucket, 20, 40, 0.5, 40, 0.15, none, 1, move_far_away),
      simple("waits_tiny_bucket", 0.77, 0.035, bucket, 5, 5, 0.1, 300, 0.15, retry_after),
      simple("waits_fixed", 0.86, 0.04, fixed, 40, 70, 2, 10, 0.15, retry_after),
  };
}

// The only signal is the wait that a refusal names: in whole seconds, or exactly.
std::vector<Case> cases_with_waits() {
  using enum Signals;
  using enum Enforcer::Kind;
  return {
      simple("bucket", 0.88, 0.035, bucket, 20, 40, 0.5, 60, 0.15, retry_after),
      simple("bucket_of_a_second", 0.95, 0.035, bucket, 20, 80, 1, 25, 0.15, retry_after),
      simple("deep_bucket", 0.95, 0.035, bucket, 60, 120, 2, 15, 0.15, retry_after),
      simple("minute_bucket", 0.95, 0.035, bucket, 100, 1000, 60, 4, 1, retry_after),
      simple("five_a_minute", 0.95, 0.06, bucket, 5, 5, 60, 80, 30, retry_after),
      simple("fast", 0.88, 0.035, bucket, 1000, 1000, 0.5, 60, 0.1, retry_after, 1, clients(1000)),
      simple("three_keys", 0.88, 0.04, bucket, 10, 20, 0.5, 60, 0.15, retry_after, 3),
      simple("shared", 0.88, 0.04, bucket, 20, 40, 0.5, 60, 0.15, retry_after, 3, share_between(3)),
      simple("distant", 0.88, 0.06, bucket, 40, 80, 1, 30, 0.15, retry_after, 1, move_far_away),
      simple("squeeze", 0.85, 0.04, bucket, 30, 45, 0.5, 50, 0.15, retry_after, 1, squeeze),
      simple("slow_calls", 0.88, 0.04, bucket, 10, 20, 1, 120, 20, retry_after, 1, clients(1000)),
      simple("few_clients", 0.85, 0.04, bucket, 10, 20, 0.5, 60, 0.15, retry_after, 1, clients(8)),
      simple("rival", 0.88, 0.04, bucket, 40, 80, 1, 25, 0.15, retry_after, 1,
             [](Scenario& scenario) { scenario.enforcers[0].rival_rate = scenario.enforcers[0].size / 3; }),
      simple("slots", 0.85, 0.035, slots, 8, 24, 0, 150, 0.25, retry_after),
      simple("fixed_second", 0.88, 0.04, fixed, 40, 70, 1, 20, 0.15, retry_after),
      simple("fixed_minute", 0.9, 0.035, fixed, 60, 600, 60, 15, 1, retry_after),
      simple("fixed_hour", 0.95, 0.035, fixed, 100, 1000, 3600, 4.9, 1, retry_after),
      simple("fixed_slow_calls", 0.88, 0.04, fixed, 20, 60, 5, 20, 8, retry_after, 1, clients(1000)),
      simple("fixed_shared", 0.88, 0.04, fixed, 40, 70, 2, 15, 0.15, retry_after, 3, share_between(3)),
      simple("sliding", 0.85, 0.04, sliding, 40, 70, 2, 10, 0.15, retry_after),
      simple("sliding_second", 0.85, 0.04, sliding, 40, 70, 1, 20, 0.15, retry_after),
      simple("sliding_minute", 0.9, 0.035, sliding, 60, 600, 60, 15, 1, retry_after),
      simple("sliding_ten_a_minute", 0.85, 0.04, sliding, 5, 15, 60, 40, 5, retry_after),
      simple("sliding_slow_calls", 0.85, 0.04, sliding, 20, 60, 1, 40, 1, retry_after),
      simple("exact_bucket", 0.95, 0.035, bucket, 20, 40, 0.5, 40, 0.15, exact_wait),
      simple("exact_minute_bucket", 0.95, 0.035, bucket, 100, 1000, 60, 4, 1, exact_wait),
      simple("exact_squeeze", 0.91, 0.04, bucket, 30, 45, 0.5, 34, 0.15, exact_wait, 1, squeeze),
      simple("exact_sliding", 0.85, 0.04, sliding, 40, 70, 2, 10, 0.15, exact_wait),
      simple("exact_fixed", 0.9, 0.04, fixed, 40, 70, 2, 10, 0.15, exact_wait),
      simple("exact_half_second", 0.9, 0.04, fixed, 20, 40, 0.5, 40, 0.15, exact_wait),
  };
}

// A sidecar seldom meets a limit from a cold start.
std::vector<Case> cases_with_a_past() {
  using enum Signals;
  using enum Enforcer::Kind;
  const std::vector<std::pair<std::string, std::function<void(Scenario&)>>> pasts{
      {"_after_idling", after_using(0)},
      {"_after_a_tenth", after_using(0.1)},
      {"_after_a_third", after_using(0.3)},
      {"_after_two_thirds", after_using(0.7)},
      {"_after_a_batch", after_a_batch}};
  std::vector<Case> all;
  for (const auto& [name, past] : pasts) {
    all.insert(all.end(),
               {simple("headers" + name, 0.97, 0.005, bucket, 60, 120, 2, 7, 0.3, duration, 1, past),
                simple("silent_rate" + name, 0.96, 0.04, bucket, 20, 40, 0.5, 40, 0.15, none, 1, past),
                simple("silent_deep_bucket" + name, 0.96, 0.06, bucket, 60, 120, 3, 8, 0.15, none, 1, past),
                simple("silent_slots" + name, 0.94, 0.02, slots, 8, 24, 0.25, 75, 0.25, none, 1, past),
                simple("silent_sliding" + name, 0.85, 0.06, sliding, 40, 70, 1, 20, 0.15, none, 1, past),
                simple("silent_fixed" + name, 0.88, 0.07, fixed, 40, 70, 2, 15, 0.15, none, 1, past),
                simple("waits_bucket" + name, 0.85, 0.035, bucket, 20, 40, 0.5, 60, 0.15, retry_after, 1, past),
                simple("waits_fixed" + name, 0.85, 0.035, fixed, 40, 70, 2, 15, 0.15, retry_after, 1, past)});
    if (name == "_after_a_batch") continue;  // which would outlast the lead-in
    all.push_back(simple("silent_minute" + name, 0.85, 0.06, sliding, 60, 600, 60, 15, 1, none, 1, past));
    all.push_back(simple("waits_minute" + name, 0.85, 0.035, sliding, 60, 600, 60, 15, 1, retry_after, 1, past));
  }
  return all;
}

// Any kind of limit, with any signal, past and number of keys.
Scenario any_scenario(Random& random) {
  const auto pick = [&](std::initializer_list<double> choices) { return choices.begin()[random() % choices.size()]; };
  const auto kind = static_cast<Kind>(random() % 4);
  const auto signals = static_cast<Signals>(random() % (kind == Kind::slots ? 2 : 6));
  const Seconds latency = pick({kind == Kind::slots ? 0.1 : 0.02, 0.2, 2});
  const Seconds per = kind == Kind::slots ? latency : pick({1, 2, 10, 60});
  const double size = std::floor(pick({5, 20, 80}) * between(random, 1, 2));
  const auto keys = static_cast<std::size_t>(pick({1, 1, 3, 10}));
  const double rounds = kind == Kind::slots ? std::max(40.0, 20 / per) : 20;
  Scenario scenario =
      api(keys, {{kind, size, per}}, jobs(random, size * rounds * static_cast<double>(keys), latency), signals);
  scenario.clients = static_cast<std::size_t>(pick({4, 32, 128, 1000}));
  const auto twist = random() % 8;
  if (twist == 0) share_between(keys)(scenario);
  if (twist == 1 && kind != Kind::slots) tell(scenario);
  if (twist == 2) scenario.dead_keys = 2;
  if (twist == 3 && kind == Kind::bucket) scenario.enforcers[0].rival_rate = size / per / 3;
  if (twist == 4) scenario.enforcers[0].size *= 3;
  if (random() % 4 == 0 && kind != Kind::slots) move_far_away(scenario);
  const double share = pick({0, 0.1, 0.3, 0.6});
  after_using(per < 0.1 ? 0 : share)(scenario);
  return scenario;
}

TEST(AnyLimit, LosesNoCallAndIsMostlyUsed) {
  constexpr int seeds = 300;
  Score mean;
  double worst_pace = 1;
  for (int seed = 1; seed <= seeds; ++seed) {
    Random random(seed);
    const Score score = play(any_scenario(random));
    EXPECT_EQ(score.lost, 0) << "seed " << seed;
    mean = {mean.pace + score.pace / seeds, mean.refused + score.refused / seeds};
    worst_pace = std::min(worst_pace, score.pace);
  }
  std::printf("any limit: pace %.1f%% (worst %.1f%%)  refused %.1f%%\n", 100 * mean.pace, 100 * worst_pace,
              100 * mean.refused);
  EXPECT_GE(mean.pace, 0.93);
  EXPECT_GE(worst_pace, 0.45);
  EXPECT_LE(mean.refused, 0.045);
}

class Pace : public testing::TestWithParam<Case> {};

TEST_P(Pace, MeetsItsTargetOnAverageAndLosesNoCall) {
  constexpr int seeds = 8;
  const Case& each = GetParam();
  Score mean;
  for (int seed = 1; seed <= seeds; ++seed) {
    Random random(seed);
    const Score score = play(each.make(random));
    mean = {mean.pace + score.pace / seeds, mean.refused + score.refused / seeds, mean.lost + score.lost};
  }
  std::printf("%-36s pace %5.1f%%  refused %4.1f%%\n", each.name.c_str(), 100 * mean.pace, 100 * mean.refused);
  EXPECT_GE(mean.pace, each.least_pace);
  EXPECT_LE(mean.refused, each.most_refused);
  EXPECT_EQ(mean.lost, 0);
}

INSTANTIATE_TEST_SUITE_P(Simulated, Pace, testing::ValuesIn(cases()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Waits, Pace, testing::ValuesIn(cases_with_waits()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Past, Pace, testing::ValuesIn(cases_with_a_past()), testing::PrintToStringParamName());

}  // namespace
}  // namespace penstock::simulation
