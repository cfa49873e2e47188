#pragma once

#include "pacing/meter.h"
#include "pacing/policy.h"
#include "pacing/prober.h"
#include "pacing/standing.h"

namespace penstock::pacing {

// All that answers have taught about one account's allowance for one model or resource.
class Learner final : public Gate {
 public:
  struct Setup {
    ControllerSettings concurrency;
    double accounts = 1;
    bool expects_readings = false;
    bool told = false;  // stated limits already guard it, so it needs no ramp
  };

  Learner(const Surroundings& surroundings, const Setup& setup);
  void configure(const Setup& setup);

  Wait wait(Seconds now, const Ask& ask) override;
  double capacity(Seconds now, Seconds by, const Ask& ask) override;
  void take(Seconds now, const Ask& ask, Hold& hold) override;
  void written(Seconds now, Hold& hold) override;
  void answered(Seconds now, Hold& hold, const Feedback& feedback) override;
  void finished(Seconds now, Hold& hold, bool sent, const std::optional<Usage>& usage) override;
  bool idle(Seconds /*now*/) override { return true; }
  void describe(Seconds now, std::vector<Gauge>& out) override;

  void teach(std::vector<Lesson>& out) override { prober_.teach(id, out); }
  void adopt(const Lesson& lesson, bool is_idle) { prober_.adopt(lesson, is_idle); }
  double window() const { return prober_.window(); }

  boost::intrusive_ptr<Standing> standing;  // made when first needed
  Seconds last_used = 0;

 private:
  bool careful() const;
  void refresh_meters();
  void trim_log();

  const Surroundings& surroundings_;
  Setup setup_;
  Prober prober_;
  std::vector<Meter> meters_;
  SendLog log_;
  std::size_t unreplayed_ = 0;  // answers that the meters' levels do not yet reflect
  std::size_t answers_without_readings_ = 0;
  bool answered_ = false;
};

}  // namespace penstock::pacing
