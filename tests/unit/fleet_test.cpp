#include "fleet.h"

#include <gtest/gtest.h>

namespace penstock::simulation {
namespace {

using Fault = Fleet::Fault;
using enum Enforcer::Kind;

struct Case {
  const char* name;
  Fleet fleet;
};

void PrintTo(const Case& each, std::ostream* out) { *out << each.name; }
std::string name_of(const testing::TestParamInfo<Case>& info) { return info.param.name; }

// Returns the fleet's score, and what one process would serve.
std::pair<FleetScore, FleetScore> compare(const Case& each) {
  Fleet alone = each.fleet;
  alone.replicas = 1;
  alone.fault = Fault::none;
  const FleetScore one = play(alone, 1);
  const FleetScore many = play(each.fleet, 1);
  std::printf("%-26s pace %5.1f%%  refused %4.1f%%  %6.0f calls/s  %5.0f statements/s  store CPU %4.1f%%\n", each.name,
              100 * many.served / one.served, 100 * many.refused / many.served, many.served / each.fleet.duration,
              many.statements / each.fleet.duration, 100 * many.store_cpu_seconds / each.fleet.duration);
  return {many, one};
}

const Fleet on_a_bucket{3, "{requests: 100, per: 1s, burst: 100}", {bucket, 100, 1}};
const Fleet on_a_window{3, "{requests: 200, per: 2s}", {sliding, 200, 2}};
const Fleet on_slots{3, "{concurrent: 20}", {slots, 20}};

Fleet large(Fleet fleet) {
  fleet.replicas = 200;
  fleet.clients = 2000;
  return fleet;
}

class StatedLimit : public testing::TestWithParam<Case> {};

TEST_P(StatedLimit, IsNeverExceededAndNearlyAllUsed) {
  const auto [many, one] = compare(GetParam());
  EXPECT_EQ(many.refused, 0);
  EXPECT_GE(many.served, 0.95 * one.served);
  EXPECT_GE(many.replicas_that_served, 0.9 * static_cast<double>(GetParam().fleet.replicas));
}

INSTANTIATE_TEST_SUITE_P(
    Fleet, StatedLimit,
    testing::Values(
        Case{"bucket", on_a_bucket}, Case{"window", on_a_window}, Case{"slots", on_slots},
        Case{"one_slot", {3, "{concurrent: 1}", {slots, 1}}},
        Case{"a_slot_a_key",
             {.limits = "{concurrent: 1}", .provider = {slots, 1}, .clients = 10, .latency = 0.08, .keys = 3}},
        Case{"a_slot_a_key_and_three_in_all",
             {.limits = "{concurrent: 1}, {concurrent: 3, scope: upstream}",
              .provider = {slots, 1},
              .clients = 10,
              .latency = 0.08,
              .keys = 3}},
        Case{"three_keys", {.limits = on_a_window.limits, .provider = on_a_window.provider, .keys = 3}},
        Case{"small_bucket", {3, "{requests: 50, per: 1s, burst: 5}", {bucket, 5, 0.1}}},
        Case{"tokens", {3, "{tokens: 20000, per: 1s, burst: 40000}", {bucket, 40000, 2, pacing::Unit::tokens}}},
        Case{"token_window", {3, "{tokens: 40000, per: 2s}", {sliding, 40000, 2, pacing::Unit::tokens}}},
        Case{"five_a_minute", {.limits = "{requests: 5, per: 1m}", .provider = {sliding, 5, 60}, .duration = 500}},
        Case{"far_from_the_limit", {3, "{requests: 100000, per: 1s}", {bucket, 100000, 1}}},
        Case{"bucket_200", large({0, "{requests: 2000, per: 1s, burst: 2000}", {bucket, 2000, 1}})},
        Case{"window_200", large({0, "{requests: 1000, per: 2s}", {sliding, 1000, 2}})},
        Case{"slots_200", large({0, "{concurrent: 400}", {slots, 400}})}),
    name_of);

class UnstatedLimit : public testing::TestWithParam<Case> {};

TEST_P(UnstatedLimit, IsFoundTogether) {
  const auto [many, one] = compare(GetParam());
  // Replicas that each probe an unstated cap on concurrency mislead one another; see docs/replicas.md.
  EXPECT_GE(many.served, (GetParam().fleet.provider.kind == slots ? 0.8 : 0.95) * one.served);
  EXPECT_LE(many.refused, 0.04 * many.served);
}

INSTANTIATE_TEST_SUITE_P(
    Fleet, UnstatedLimit,
    testing::Values(Case{"silent_rate", {3, "", {bucket, 50, 0.5}}}, Case{"silent_slots", {3, "", {slots, 20}}},
                    Case{"reported_bucket", {3, "", {bucket, 200, 2}, Signals::duration}},
                    Case{"reported_window", {3, "", {fixed, 300, 3}, Signals::duration}},
                    Case{"silent_rate_40", {40, "", {bucket, 250, 0.5}, Signals::none, 400}},
                    Case{"reported_bucket_40", {40, "", {bucket, 1000, 2}, Signals::duration, 400}}),
    name_of);

class Trouble : public testing::TestWithParam<Case> {};

TEST_P(Trouble, ExceedsNoLimitAndIsRecoveredFrom) {
  const auto [many, one] = compare(GetParam());
  EXPECT_EQ(many.refused, 0);
  EXPECT_GE(many.served_at_the_end, 0.85 * one.served_at_the_end);
  if (GetParam().fleet.fault != Fault::replica_killed) {
    EXPECT_GE(many.served_in_fault, 0.4 * one.served_in_fault);
  }
}

std::vector<Case> troubles() {
  const auto with = [](Fleet fleet, Fault fault) {
    fleet.fault = fault;
    fleet.duration = 28;
    fleet.fault_until = 14;
    return fleet;
  };
  return {{"bucket_store_away", with(on_a_bucket, Fault::store_away)},
          {"bucket_store_emptied", with(on_a_bucket, Fault::store_emptied)},
          {"bucket_replica_cut_off", with(on_a_bucket, Fault::replica_cut_off)},
          {"bucket_replica_killed", with(on_a_bucket, Fault::replica_killed)},
          {"window_store_away", with(on_a_window, Fault::store_away)},
          {"window_store_emptied", with(on_a_window, Fault::store_emptied)},
          {"window_replica_cut_off", with(on_a_window, Fault::replica_cut_off)},
          {"window_replica_killed", with(on_a_window, Fault::replica_killed)},
          {"slots_store_away", with(on_slots, Fault::store_away)},
          {"slots_store_emptied", with(on_slots, Fault::store_emptied)},
          {"slots_replica_cut_off", with(on_slots, Fault::replica_cut_off)},
          {"slots_replica_killed", with(on_slots, Fault::replica_killed)},
          {"store_away_200",
           with(large({0, "{requests: 1000, per: 1s, burst: 1000}", {bucket, 1000, 1}}), Fault::store_away)}};
}

INSTANTIATE_TEST_SUITE_P(Fleet, Trouble, testing::ValuesIn(troubles()), name_of);

}  // namespace
}  // namespace penstock::simulation
