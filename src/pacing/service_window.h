#pragma once

#include "pacing/controller.h"
#include "pacing/gate.h"

namespace penstock::pacing {

// The cap on all of an upstream's calls, or on those for one model or resource.
// It stands at `max` and narrows only while the service itself is failing.
class ServiceWindow final : public Gate {
 public:
  // Without `minds_overload` it narrows only for calls that get no answer.
  void configure(const ControllerSettings& settings, bool minds_overload = true);

  Wait wait(Seconds now, const Ask& ask) override;
  void take(Seconds now, const Ask& ask, Hold& hold) override;
  void answered(Seconds now, Hold& hold, const Feedback& feedback) override;
  void finished(Seconds now, Hold& hold, bool sent, const std::optional<Usage>& usage) override;
  bool idle(Seconds /*now*/) override { return true; }

  double window() const { return controller_->window(); }
  double in_flight() const { return in_flight_; }

 private:
  std::unique_ptr<Controller> controller_;
  double max_ = 0;
  double in_flight_ = 0;
  double failure_rate_ = 0;
  Seconds cut_at_ = -never;
  Seconds calm_since_ = never;  // `never`: not narrowed
  Seconds calm_needed_ = 0;
  bool widened_ = false;
  bool minds_overload_ = true;
};

}  // namespace penstock::pacing
