#pragma once

#include <array>

#include "pacing/controller.h"
#include "pacing/gate.h"
#include "pacing/learned_rate.h"
#include "pacing/ramp.h"

namespace penstock::pacing {

// Learns a limit that the provider enforces and does not describe. A bare refusal may mean too many calls a second or
// too many at once; this decides which, and hands it to the learned rate or to a controller's window.
class Prober {
 public:
  // `start`: the calls in flight that need no caution.
  Prober(const Surroundings& surroundings, double start);
  void configure(const ControllerSettings& settings);

  // `careful`: an answer will soon describe the limit, so guessing fast gains little.
  Wait wait(Seconds now, const Ask& ask, bool careful);
  void take(Seconds now, const Ask& ask, bool careful, Hold& hold);
  // `explained`: the cause is known and dealt with elsewhere.
  void on_refusal(Seconds now, const Hold& hold, bool explained, Seconds imposed_pause);
  void on_finish(Seconds now, bool served);

  void teach(std::uint64_t learner, std::vector<Lesson>& out);
  void adopt(const Lesson& lesson, bool is_idle);

  double window() const;
  void describe(std::vector<Gauge>& out) const;

 private:
  enum class Mode : std::uint8_t { ramp, rate, slots };

  // Refusals of calls that were out together. They are one piece of evidence, weighed when the last has had time
  // to come back.
  struct Burst {
    bool open = false;
    Mark last;
    double held = 0;
    Seconds imposed_pause = 0;
  };

  void conclude(Seconds now);
  bool blame_slots(double held);
  void sample_concurrency(Seconds now);
  Seconds settling_time() const;
  Seconds doubling(bool careful) const;

  const Surroundings& surroundings_;
  ControllerSettings settings_;
  Mode mode_ = Mode::ramp;
  Ramp ramp_;
  LearnedRate rate_;
  std::unique_ptr<Controller> controller_;

  double in_flight_ = 0;
  double sent_ = 0;
  double refused_ = 0;
  double ended_ = 0;
  Seconds last_active_ = -never;
  bool waited_ = false;
  bool has_news_ = false;
  Seconds lag_ = 0;  // how long a refusal takes

  Burst burst_;
  Seconds cut_at_ = -never;
  Seconds paused_until_ = -never;
  Seconds level_until_ = -never;
  double successes_since_cut_ = 0;
  double last_held_ = 0;
  double reversals_ = 0;  // each false blame of the slots calls for more evidence next time
  double surprises_ = 0;  // recent refusals that the present mode did not expect

  // The most calls that the provider was seen to work on at once, in each of the last spans between cuts.
  std::array<double, 2> proven_{};
  Seconds sampled_at_ = -never;
  double sampled_ = 0;

  // With slow calls, waiting for successes to earn a probe would take too long.
  Seconds timed_probe_gap_ = 0;
  Seconds timed_probe_at_ = never;
  Seconds spaced_until_ = -never;
  Seconds spacing_ = 0;
  double spaced_calls_ = 0;
};

}  // namespace penstock::pacing
