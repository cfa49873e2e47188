#include "desk.h"
#include "http/date.h"

namespace penstock::pacing {
namespace {

using fixtures::Desk;
using State = Call::State;

constexpr Seconds day = 86400;
const Seconds new_year = *http::parse_timestamp("2027-01-01T00:00:00Z");

TEST(Scheduler, APermitTakesFromAllItsLimitsOrFromNone) {
  Desk desk("limits: [{requests: 3, per: 1h}, {requests: 1, per: 1h, by: model}]");
  EXPECT_EQ(desk.spend_all({.model = "a"}), 1);
  EXPECT_EQ(desk.spend_all({.model = "a"}), 0);
  EXPECT_EQ(desk.spend_all({.model = "b"}) + desk.spend_all({.model = "c"}) + desk.spend_all({.model = "d"}), 2);
}

TEST(Scheduler, APermitThatIsNeverUsedComesBack) {
  Desk desk("limits: [{requests: 1, per: 1h}]");
  Call& unsent = desk.submit();
  const Call& next = desk.submit();
  desk.scheduler.finish(0, unsent);
  EXPECT_EQ(next.state, State::granted);
}

TEST(Scheduler, AHopelessCallIsToldWhenItsTurnWouldCome) {
  Desk desk("limits: [{requests: 1, per: 1m, burst: 1}]");
  desk.spend_all();
  for (int count = 0; count < 3; ++count) EXPECT_EQ(desk.submit({.patience = 200}).state, State::waiting);
  const Call& fourth = desk.submit({.patience = 200});
  EXPECT_EQ(fourth.state, State::refused);
  EXPECT_NEAR(fourth.retry_after, 240, 1);
}

TEST(Scheduler, CallsAheadThatWillGiveUpDoNotLengthenRetryAfter) {
  Desk desk("limits: [{requests: 1, per: 1h}]");
  desk.submit();
  desk.submit({.patience = 60});
  EXPECT_NEAR(desk.submit({.patience = 60}).retry_after, 3600, 1);
}

TEST(Scheduler, WaitersAreRefusedAsSoonAsTheirWaitIsKnownToBeTooLong) {
  Desk desk("keys: a, limits: [{concurrent: 1}]");
  Call& first = desk.submit();
  const Call& second = desk.submit({.patience = 60});
  desk.answer(first, {.verdict = Verdict::throttled, .wait = 600});
  EXPECT_EQ(second.state, State::refused);
  EXPECT_NEAR(second.retry_after, 600, 1);
}

TEST(Scheduler, SmallCallsDoNotStarveALargeOne) {
  Desk desk("limits: [{tokens: 100, per: 1s, burst: 1000}]");
  desk.spend_all({.cost = {10, 10}});
  const Call& large = desk.submit({.cost = {900, 900}, .client = 1, .patience = 1e6});
  for (int tick = 1; tick <= 100; ++tick) {
    desk.run_until(tick * 0.1);
    desk.spend_all({.cost = {10, 10}, .client = 2});
  }
  EXPECT_EQ(large.state, State::granted);
}

TEST(Scheduler, ASidelinedKeyIsProbedEverMoreRarelyAndReturnsUnaided) {
  Desk desk("keys: a");
  for (const Seconds pause : {30, 60, 120}) {
    desk.answer(desk.submit(), {.verdict = Verdict::key_invalid});
    desk.run_until(desk.now + pause - 1);
    EXPECT_EQ(desk.submit().refusal, Reason::invalid);
    desk.run_until(desk.now + 1);
  }
  EXPECT_EQ(desk.scheduler.report(desk.now).keys[0].held_by, Reason::invalid);
  Call& probe = desk.submit();
  const Call& behind = desk.submit();
  EXPECT_EQ(behind.state, State::waiting);
  desk.answer(probe);
  EXPECT_EQ(behind.state, State::granted);
}

TEST(Scheduler, OneBurstOfRefusalsIsOneCut) {
  Desk desk("concurrency: {initial: 20}");
  std::vector<Call*> calls;
  for (int count = 0; count < 20; ++count) desk.scheduler.written(0, *calls.emplace_back(&desk.submit()));
  desk.run_until(0.01);
  for (int count = 12; count < 20; ++count) desk.answer(*calls[count], {Verdict::throttled});
  desk.submit();
  desk.run_until(0.1);
  EXPECT_EQ(desk.scheduler.report(desk.now).window, 12);
}

TEST(Scheduler, AModelThatIsFailingSlowsNoOther) {
  Desk desk("provider: openai, keys: a, limits: [{concurrent: 100}]");
  for (int count = 0; count < 50; ++count) {
    desk.answer(desk.submit({.model = "failing"}), {Verdict::overloaded});
    desk.run_until(desk.now + 0.5);
  }
  EXPECT_EQ(desk.scheduler.report(desk.now).window, 1);
  for (int count = 0; count < 40; ++count) EXPECT_EQ(desk.submit({.model = "healthy"}).state, State::granted);
}

TEST(Quota, ResetsWithTheCalendar) {
  Desk desk("limits: [{requests: 5, per: month}]");
  desk.scheduler.set_wall_offset(0, new_year + day);
  EXPECT_EQ(desk.spend_all(), 5);
  EXPECT_NEAR(desk.submit({}).retry_after, 30 * day, 1);
  desk.run_until(30 * day - 1);
  EXPECT_EQ(desk.spend_all(), 0);
  desk.run_until(30 * day);
  EXPECT_EQ(desk.spend_all(), 5);
}

TEST(Quota, AClockThatStepsBackRefillsNothing) {
  Desk desk("limits: [{requests: 5, per: day}]");
  desk.scheduler.set_wall_offset(0, new_year + 100);
  EXPECT_EQ(desk.spend_all(), 5);
  for (const Seconds step : {-200.0, -3 * day, 0.0}) {
    desk.scheduler.set_wall_offset(0, new_year + 100 + step);
    EXPECT_EQ(desk.spend_all(), 0) << step;
  }
}

TEST(Quota, AClockThatJumpsAheadAndIsMendedKeepsTheCount) {
  Desk desk("limits: [{requests: 5, per: month}]");
  desk.scheduler.set_wall_offset(0, new_year + day);
  EXPECT_EQ(desk.spend_all(), 5);
  desk.scheduler.set_wall_offset(0, new_year + 400 * day);
  desk.scheduler.report(0);
  desk.scheduler.set_wall_offset(0, new_year + day);
  EXPECT_EQ(desk.spend_all(), 0);
  desk.run_until(30 * day);
  EXPECT_EQ(desk.spend_all(), 5);
}

TEST(Quota, AProviderWhoseMonthTurnsLaterCostsADayAndNotTheMonth) {
  Desk desk("limits: [{requests: 5, per: month}]");
  desk.scheduler.set_wall_offset(0, new_year - 100);
  EXPECT_EQ(desk.spend_all(), 5);
  desk.run_until(200);
  desk.answer(desk.submit(), {.quota_used = 6});
  EXPECT_EQ(desk.spend_all(), 0);
  desk.run_until(2 * day);
  EXPECT_EQ(desk.spend_all(), 4);
}

}  // namespace
}  // namespace penstock::pacing
