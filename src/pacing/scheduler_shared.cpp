// The scheduler's dealings with other replicas.
#include <algorithm>

#include "pacing/scheduler.h"

namespace penstock::pacing {

// An allowance that the provider reports as used up is used up for every replica.
void Scheduler::share_news(Seconds now, Call& call, const Feedback& feedback) {
  if (std::ranges::none_of(feedback.readings, [](const Reading& reading) { return reading.remaining < 1; })) return;
  for (const Hold& hold : call.holds) {
    auto* learner = dynamic_cast<Learner*>(hold.gate.get());
    const Wait wait = learner != nullptr ? learner->wait(now, {}) : Wait{};
    if (wait.reason != Reason::reported_limit || wait.until < now + Ledger::heartbeat || wait.until == never) continue;
    Standing& standing =
        pool_.standing_for(*call.key, Blame::partition, Subject::of(call.request.model, call.request.resource));
    standing.cool(wait.until, Reason::cooling);
    journal_.note(standing);
  }
}

void Scheduler::heard(Seconds now, const StoreReply* reply) {
  for (Gate* gate : reply != nullptr ? ledger_.accept(now, *reply) : ledger_.fail(now)) matcher_.gate_changed(*gate);
  if (reply != nullptr) {
    for (const Record& record : reply->standings) adopt(now, record);
    for (const Lesson& lesson : reply->lessons) pool_.adopt_lesson(now, lesson);
  }
  if (queue_.size() > 0) plan_review(now);
  poll(now);
}

void Scheduler::adopt(Seconds now, const Record& record) {
  const Seconds until = now + record.until;
  if (record.reason != Reason::disabled && record.reason != Reason::none && until <= now) return;
  Standing& standing = pool_.adopt_standing(record.id, until);
  const Reason before = standing.reason(now);
  if (record.reason == Reason::disabled || record.reason == Reason::none) {
    standing.disabled = record.reason == Reason::disabled;
    if (!standing.disabled) standing.forgive();
  } else if (record.strikes > 0) {
    standing.restore(until, record.reason, record.strikes);
  } else {
    standing.cool(until, record.reason);
  }
  matcher_.gate_changed(standing);
  if (standing.reason(now) == before || std::max(before, record.reason) < Reason::spent) return;
  const auto key = std::ranges::find_if(pool_.keys, [&](const auto& each) {
    return each->standing == &standing || pool_.groups[each->group].standing == &standing;
  });
  if (key != pool_.keys.end()) changes.push_back({(*key)->spec.name, {}, standing.reason(now), record.until});
}

}  // namespace penstock::pacing
