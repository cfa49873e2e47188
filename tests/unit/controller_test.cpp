#include "pacing/controller.h"

#include <gtest/gtest.h>

namespace penstock::pacing {
namespace {

using Kind = ControllerSettings::Kind;

void succeed(Controller& controller, int times, bool in_use = true) {
  for (int count = 0; count < times; ++count) controller.on_success(in_use);
}

TEST(Fixed, NeverMoves) {
  const auto fixed = Controller::make({.kind = Kind::fixed, .max = 7}, 1);
  fixed->on_pushback(1);
  succeed(*fixed, 100);
  EXPECT_EQ(fixed->window(), 7);
}

TEST(Aimd, StepsAndCutsAsSet) {
  const auto aimd = Controller::make({.min = 6, .max = 50, .step = 3, .cut = 0.5}, 20);
  aimd->on_pushback(20);
  EXPECT_EQ(aimd->window(), 10);
  succeed(*aimd, 16);
  EXPECT_EQ(aimd->window(), 13);
  succeed(*aimd, 5000);
  EXPECT_EQ(aimd->window(), 50);
  aimd->on_pushback(1);
  EXPECT_EQ(aimd->window(), 6);
}

TEST(Controllers, GrowOnlyWhileInUse) {
  for (const Kind kind : {Kind::aimd, Kind::pid}) {
    const auto controller = Controller::make({.kind = kind}, 20);
    succeed(*controller, 5000, false);
    EXPECT_EQ(controller->window(), 20);
  }
}

TEST(Pid, KeepsItsWindowAtZeroError) {
  const auto pid = Controller::make({.kind = Kind::pid, .target = 0.05}, 20);
  for (int sample = 0; sample < 100; ++sample) {
    pid->on_pushback(20);
    succeed(*pid, 19);
  }
  EXPECT_EQ(pid->window(), 20);
}

TEST(Pid, HoldsItsTargetAgainstACap) {
  const auto pid = Controller::make({.kind = Kind::pid, .target = 0.05}, 4);
  double failures = 0;
  double calls = 0;
  for (int round = 0; round < 2000; ++round) {
    const int window = static_cast<int>(pid->window());
    for (int call = 0; call < window; ++call) call < 40 ? pid->on_success(true) : pid->on_pushback(40);
    failures += std::max(0, window - 40);
    calls += window;
  }
  EXPECT_NEAR(failures / calls, 0.05, 0.01);
}

TEST(Pid, DoesNotWindUpAtItsCeiling) {
  const auto pid = Controller::make({.kind = Kind::pid, .max = 20}, 20);
  succeed(*pid, 100000);
  for (int call = 0; call < 20; ++call) pid->on_pushback(5);
  EXPECT_EQ(pid->window(), 10);
}

}  // namespace
}  // namespace penstock::pacing
