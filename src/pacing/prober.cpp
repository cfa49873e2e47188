#include "pacing/prober.h"

#include <algorithm>
#include <utility>

namespace penstock::pacing {
namespace {

// These describe the network, not the API. All that depends on the API is counted in calls.
constexpr Seconds least_settling = 0.03;
constexpr Seconds least_doubling = 0.06;
constexpr double careful_slowdown = 4;
constexpr double pauses_between_probes = 25;

}  // namespace

Prober::Prober(const Surroundings& surroundings, double start) : surroundings_(surroundings) {
  ramp_.restart(-never, start);
}

void Prober::configure(const ControllerSettings& settings) {
  settings_ = settings;
  if (controller_) controller_ = Controller::make(settings_, controller_->window());
  if (mode_ == Mode::slots && settings_.kind == ControllerSettings::Kind::fixed) mode_ = Mode::rate;
}

Seconds Prober::settling_time() const { return std::max(least_settling, 1.5 * lag_); }

Seconds Prober::doubling(bool careful) const {
  return std::max(least_doubling, 2 * surroundings_.round_trip) * (careful ? careful_slowdown : 1);
}

Wait Prober::wait(Seconds now, const Ask& ask, bool careful) {
  Wait wait;
  if (mode_ == Mode::ramp && !burst_.open) {
    if (!ask.impatient) wait = {ramp_.opens_at(in_flight_, doubling(careful)), Reason::ramp};
  } else {
    if (burst_.open && now + epsilon >= paused_until_) conclude(now);
    wait = {paused_until_, mode_ == Mode::slots ? Reason::learned_concurrency : Reason::learned_rate};
    if (mode_ == Mode::rate) wait.extend({rate_.opens_at(ask.reserve), Reason::learned_rate});
    if (mode_ == Mode::slots) {
      // If it is the rate after all, filling a wider window at once would draw a windowful of refusals.
      if (in_flight_ < controller_->window()) {
        wait.extend({ramp_.opens_at(in_flight_, doubling(true)), Reason::learned_concurrency});
      }
      wait.extend({spaced_until_, Reason::learned_concurrency});
      const bool may_probe = in_flight_ == controller_->window() || successes_since_cut_ == 0;
      if (in_flight_ >= controller_->window()) {
        wait.extend({may_probe ? timed_probe_at_ : never, Reason::learned_concurrency});
      }
    }
  }
  waited_ = waited_ || (wait.blocks(now) && wait.reason != Reason::ramp);
  return wait;
}

void Prober::take(Seconds now, const Ask& ask, bool careful, Hold& hold) {
  const Mark here{now, sent_ - refused_};
  const Seconds usual_gap = mode_ == Mode::rate ? 8 / rate_.rate() : 0;
  // Clients that are all waiting for slow answers have not gone quiet.
  const bool is_rest = in_flight_ == 0 || mode_ != Mode::ramp;
  if (is_rest && !waited_ && now - last_active_ > std::max(1.0, usual_gap)) rate_.resume(here);
  waited_ = false;
  last_active_ = now;
  sample_concurrency(now);
  rate_.take(here, ask.reserve, std::max(lag_, 1e-3));

  if (mode_ != Mode::rate) ramp_.take(now, in_flight_, doubling(careful || mode_ == Mode::slots));
  if (mode_ == Mode::slots) {
    if (spaced_calls_-- > 0) spaced_until_ = now + spacing_;
    if (in_flight_ >= controller_->window()) timed_probe_at_ = now + settling_time();
  }
  hold.mark = static_cast<std::uint64_t>(sent_++);
  hold.amount = ++in_flight_ + refused_;
  hold.stamp = now;
}

// A call that has outlived the time of a refusal is being worked on.
void Prober::sample_concurrency(Seconds now) {
  if (now - sampled_at_ < settling_time()) return;
  proven_[0] = std::max(proven_[0], sampled_ - ended_);
  sampled_ = in_flight_ + ended_;
  sampled_at_ = now;
}

void Prober::on_refusal(Seconds now, const Hold& hold, bool explained, Seconds imposed_pause) {
  const Mark here{hold.stamp, static_cast<double>(hold.mark) + 1};
  ++refused_;
  lag_ = lag_ == 0 ? now - hold.stamp : 0.8 * lag_ + 0.2 * (now - hold.stamp);
  if (explained || (!burst_.open && hold.stamp < cut_at_)) return;
  if (!burst_.open) {
    burst_ = {true, here, std::max(hold.amount - refused_ + 1, in_flight_), 0};
    paused_until_ = now + settling_time();
  }
  --burst_.held;
  if (here.accepted > burst_.last.accepted) burst_.last = here;
  burst_.imposed_pause = std::max(burst_.imposed_pause, imposed_pause);
}

bool Prober::blame_slots(double held) {
  if (settings_.kind == ControllerSettings::Kind::fixed || held < 1) return false;
  switch (mode_) {
    // A full house frees a seat at any moment, so a provider that names a wait is more likely counting time.
    case Mode::ramp: return held >= 0.875 * proven_[0] && burst_.imposed_pause == 0;
    case Mode::slots: {
      // More calls were taken on although none had ended, so their number was not the obstacle.
      const bool outgrown = successes_since_cut_ == 0 && held > last_held_;
      const bool expected =
          held >= controller_->window() || (controller_->probing() && held >= last_held_ - 1 - held / 8);
      const bool at_once = successes_since_cut_ < controller_->window() && held < controller_->window() - 1;
      // A real cap is met at the same number each time.
      surprises_ = std::max(0.0, surprises_ + (expected ? (held == last_held_ ? -0.5 : 0.5) : at_once ? 2 : 1));
      return !outgrown && surprises_ < 2;
    }
    case Mode::rate: break;
  }
  const bool same_ceiling = std::abs(held - last_held_) <= std::floor((held + 38) / 50) && proven_[0] <= held;
  const bool lasting = std::max(proven_[0], proven_[1]) >= 0.75 * held;
  // Where a refusal imposes a pause, more evidence is dear, and a ceiling that outlasts its calls will do.
  const bool is_dear = burst_.imposed_pause > 0 && successes_since_cut_ >= 2 * held;
  const double weight = is_dear ? 2 : held == last_held_ ? 1 : 0.5;
  if (successes_since_cut_ > 0) surprises_ = same_ceiling && (lasting || is_dear) ? surprises_ + weight : 0;
  return surprises_ >= (held >= 4 ? 2 : 4) + 2 * reversals_;
}

void Prober::conclude(Seconds now) {
  const double held = std::max(0.0, burst_.held);
  burst_.last.accepted -= refused_;
  const Seconds rate_pause = rate_.on_refusal(burst_.last, std::max(lag_, 1e-3), burst_.imposed_pause);
  const Mode before = std::exchange(mode_, blame_slots(held) ? Mode::slots : Mode::rate);
  if (mode_ != before) surprises_ = 0;
  if (before == Mode::slots && mode_ == Mode::rate) reversals_ = std::min(reversals_ + 0.5, 2.0);

  if (mode_ == Mode::rate) {
    paused_until_ = burst_.last.at + rate_pause;
  } else {
    const bool timed_probe_refused = before == Mode::slots && held >= controller_->window();
    if (before != Mode::slots) {
      if (controller_ && held < controller_->window()) {
        controller_->on_pushback(held);
      } else {
        controller_ = Controller::make(settings_, held);
      }
      controller_->move_to(held);
      timed_probe_gap_ = std::max(0.25, 4 * settling_time());
    } else if (timed_probe_refused) {
      timed_probe_gap_ *= 4;
    } else {
      controller_->on_pushback(held);
    }
    // A refused probe that imposes a pause idles every slot.
    level_until_ = now + pauses_between_probes * std::min(1.0, burst_.imposed_pause);
    timed_probe_at_ = std::max(level_until_, now + timed_probe_gap_);
    ramp_.restart(now, controller_->window());
    // If it was the rate after all, refilling the window at once would draw a windowful of refusals.
    spaced_calls_ = before == Mode::slots && surprises_ < 1 ? 0 : controller_->window();
    spacing_ = 1 / rate_.rate();
    rate_.forget();
  }
  std::shift_right(proven_.begin(), proven_.end(), 1);
  proven_[0] = 0;
  last_held_ = held;
  successes_since_cut_ = 0;
  burst_.open = false;
  cut_at_ = now;
  has_news_ = true;
}

void Prober::teach(std::uint64_t learner, std::vector<Lesson>& out) {
  constexpr Seconds stays_true_for = 300;
  if (!std::exchange(has_news_, false)) return;
  out.push_back({learner, stays_true_for, rate_.rate(), mode_ == Mode::slots ? window() : 0});
}

// The teacher goes on with its part, so a newcomer starts from half as much.
// One that is busy will meet the limit for itself, and know its own part of it better.
void Prober::adopt(const Lesson& lesson, bool is_idle) {
  rate_.note_company(lesson.rate);
  if (!is_idle || mode_ != Mode::ramp || burst_.open) return;
  if (lesson.rate > 0) {
    mode_ = Mode::rate;
    rate_.start_from(lesson.rate / 2);
  } else if (settings_.kind != ControllerSettings::Kind::fixed) {
    mode_ = Mode::slots;
    controller_ = Controller::make(settings_, std::ceil(lesson.slots / 2));
    timed_probe_gap_ = 4 * settling_time();
  }
}

void Prober::on_finish(Seconds now, bool served) {
  sample_concurrency(now);
  if (served) {
    ++successes_since_cut_;
    if (mode_ == Mode::slots && !burst_.open) {
      timed_probe_at_ = never;
      controller_->on_success(now >= level_until_ && in_flight_ >= controller_->window() - 1);
    }
  }
  --in_flight_;
  ++ended_;
}

double Prober::window() const {
  if (mode_ == Mode::rate) return std::max(1.0, last_held_);
  return mode_ == Mode::slots ? controller_->window() : ramp_.window();
}

void Prober::describe(std::vector<Gauge>& out) const {
  if (mode_ == Mode::rate) out.push_back({"learned requests per second", {}, false, rate_.rate(), {}, {}});
  if (mode_ == Mode::slots) {
    out.push_back({"learned concurrent calls", {}, false, window(), std::max(0.0, window() - in_flight_), {}});
  }
}

}  // namespace penstock::pacing
