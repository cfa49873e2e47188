#include "pacing/standing.h"

#include <algorithm>

namespace penstock::pacing {
namespace {

constexpr Seconds first_pause = 30;
constexpr Seconds longest_pause = 900;
constexpr Seconds first_trial = 0.03;
constexpr Seconds later_trial = 2;
constexpr std::uint64_t trial_call = 1;

}  // namespace

Wait Standing::wait(Seconds now, const Ask& ask) {
  if (disabled) return {never, Reason::disabled};
  if (until_ > now + epsilon) return {until_, reason_};
  if (!on_trial_ || trial_ends_ == -never || (ask.impatient && strikes_ == 0)) return {};
  if (trial_ends_ <= now + epsilon) on_trial_ = false;
  return {trial_ends_, Reason::ramp};
}

// Nobody should queue for a probe that will most likely fail.
double Standing::capacity(Seconds now, Seconds by, const Ask& /*ask*/) {
  return until_ > (strikes_ > 0 ? now : by) + epsilon ? 0 : unlimited;
}

void Standing::take(Seconds /*now*/, const Ask& /*ask*/, Hold& hold) {
  if (!on_trial_ || trial_ends_ != -never) return;
  trial_ends_ = never;
  hold.mark = trial_call;
}

void Standing::written(Seconds now, Hold& hold) {
  if (hold.mark != trial_call || trial_ends_ != never) return;
  trial_ends_ = now + std::max(strikes_ == 0 ? first_trial : later_trial, 2 * surroundings_.round_trip);
}

void Standing::answered(Seconds now, Hold& hold, const Feedback& feedback) {
  if (hold.mark != trial_call || until_ > now) return;
  if (feedback.verdict == Verdict::ok || feedback.verdict == Verdict::throttled) forgive();
}

void Standing::finished(Seconds /*now*/, Hold& hold, bool /*sent*/, const std::optional<Usage>& /*usage*/) {
  if (hold.mark != trial_call) return;
  trial_ends_ = -never;
  if (strikes_ == 0) on_trial_ = false;
}

void Standing::cool(Seconds until, Reason reason) {
  if (until <= until_) return;
  until_ = until;
  reason_ = reason;
  if (reason == Reason::spent) strikes_ = 0;
}

void Standing::sideline(Seconds now, Reason reason) {
  if (until_ > now && reason_ == reason) return;  // the same news, from a call that was already out
  const Seconds pause = std::min(longest_pause, std::ldexp(first_pause, strikes_));
  restore(std::max(until_, now + pause), reason, std::min(strikes_ + 1, 16));
}

void Standing::restore(Seconds until, Reason reason, int strikes) {
  until_ = until;
  reason_ = reason;
  strikes_ = strikes;
  on_trial_ = true;
  trial_ends_ = -never;
}

void Standing::forgive() {
  until_ = -never;
  strikes_ = 0;
  on_trial_ = false;
}

}  // namespace penstock::pacing
