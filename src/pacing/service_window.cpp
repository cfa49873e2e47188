#include "pacing/service_window.h"

#include <algorithm>

namespace penstock::pacing {
namespace {

// Stray failures are a fact of life; four running, or a steady third, are an outage.
constexpr double fading = 0.9;
constexpr double outage_rate = 0.3;
constexpr Seconds shortest_calm = 0.25;
constexpr Seconds longest_calm = 8;

}  // namespace

void ServiceWindow::configure(const ControllerSettings& settings, bool minds_overload) {
  minds_overload_ = minds_overload;
  max_ = settings.max;
  controller_ = Controller::make(settings, calm_since_ == never ? max_ : window());
}

Wait ServiceWindow::wait(Seconds now, const Ask& /*ask*/) {
  if (in_flight_ < window()) return {};
  if (window() >= max_) return {never, Reason::window};
  // Failures are fast and successes may be slow, so a recovery is followed by time rather than by count.
  if (now + epsilon >= calm_since_ + calm_needed_) {
    controller_->move_to(2 * window());
    if (widened_) calm_needed_ = std::max(shortest_calm, calm_needed_ / 2);
    calm_since_ = now;
    widened_ = true;
    if (in_flight_ < window()) return {};
  }
  return {calm_since_ + calm_needed_, Reason::window};
}

void ServiceWindow::take(Seconds now, const Ask& /*ask*/, Hold& hold) {
  hold.stamp = now;
  ++in_flight_;
}

void ServiceWindow::answered(Seconds now, Hold& hold, const Feedback& feedback) {
  const bool failed =
      (minds_overload_ && feedback.verdict == Verdict::overloaded) || feedback.verdict == Verdict::failed;
  failure_rate_ = failure_rate_ * fading + (failed ? 1 - fading : 0);
  if (!failed) {
    if (calm_since_ != never) controller_->on_success(in_flight_ >= window());
    return;
  }
  if (failure_rate_ < outage_rate || hold.stamp < cut_at_) return;
  controller_->move_to(std::min(window(), in_flight_));
  controller_->on_pushback(window());
  calm_needed_ = std::clamp(widened_ ? 2 * calm_needed_ : calm_needed_, shortest_calm, longest_calm);
  widened_ = false;
  cut_at_ = calm_since_ = now;
}

void ServiceWindow::finished(Seconds /*now*/, Hold& /*hold*/, bool /*sent*/, const std::optional<Usage>& /*usage*/) {
  --in_flight_;
}

}  // namespace penstock::pacing
