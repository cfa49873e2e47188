#pragma once

#include "pacing/gate.h"

namespace penstock::pacing {

// Whether a key, account, model or upstream may be used at all.
//
// One that is new, or back from being sidelined, is on trial: it carries a single call until that has had time to be
// refused. So a dead key costs one refusal, not a windowful.
class Standing final : public Gate {
 public:
  Standing(const Surroundings& surroundings, bool on_trial) : surroundings_(surroundings), on_trial_(on_trial) {}

  // In good standing there is nothing to ask or to hold.
  bool plain(Seconds now) const { return until_ <= now && !on_trial_ && !disabled; }

  Wait wait(Seconds now, const Ask& ask) override;
  double capacity(Seconds now, Seconds by, const Ask& ask) override;
  void take(Seconds now, const Ask& ask, Hold& hold) override;
  void written(Seconds now, Hold& hold) override;
  void answered(Seconds now, Hold& hold, const Feedback& feedback) override;
  void finished(Seconds now, Hold& hold, bool sent, const std::optional<Usage>& usage) override;
  bool idle(Seconds now) override { return until_ <= now && !disabled; }
  Standing* as_standing() override { return this; }

  // Out of use for a time that the provider named.
  void cool(Seconds until, Reason reason);
  // Out of use for nobody knows how long: probed after a pause that doubles.
  void sideline(Seconds now, Reason reason);
  void restore(Seconds until, Reason reason, int strikes);
  void forgive();

  Reason reason(Seconds now) const { return disabled ? Reason::disabled : until_ > now ? reason_ : Reason::none; }
  // A sidelined key is not well again until a call has shown it.
  Reason shown_reason(Seconds now) const { return strikes_ > 0 && !disabled ? reason_ : reason(now); }
  Seconds until() const { return until_; }
  int strikes() const { return strikes_; }

  bool disabled = false;  // by an operator
  std::array<std::uint64_t, verdict_names.size()> attempts{};

 private:
  const Surroundings& surroundings_;
  Seconds until_ = -never;
  Reason reason_ = Reason::none;
  int strikes_ = 0;
  bool on_trial_;
  Seconds trial_ends_ = -never;  // `never` while its call is unwritten; -never with no call out
};

}  // namespace penstock::pacing
