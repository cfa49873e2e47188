#include "pacing/controller.h"

#include <algorithm>
#include <cmath>

namespace penstock::pacing {
namespace {

class Fixed final : public Controller {
 public:
  explicit Fixed(const ControllerSettings& settings) : Controller(settings, settings.max) {}
  void move_to(double /*window*/) override {}
  void on_success(bool /*in_use*/) override {}
  void on_pushback(double /*held*/) override {}
  bool probing() const override { return false; }
};

// Each step up is a probe. Refused probes grow rarer, so a steady cap costs next to no refusals;
// probes that hold grow more frequent and then larger, so a cap that lifts is followed quickly.
class Aimd final : public Controller {
 public:
  Aimd(const ControllerSettings& settings, double window) : Controller(settings, window) {}

  void on_success(bool in_use) override {
    if (!in_use) return;
    ++successes_;
    // One served probe proves little: it may have slipped into a slot just freed.
    if (probe_ > 0 && !held_ && successes_ >= std::max(4.0, window_ / 2)) {
      held_ = true;
      gap_ = std::max(1.0, gap_ / 4);
      ++streak_;
    }
    if ((probe_ > 0 && !held_) || successes_ < gap_ || window_ >= settings_.max) return;
    probe_ = std::min(std::ldexp(settings_.step, std::clamp(streak_ - 2, 0, 12)), std::max(settings_.step, window_));
    move_to(window_ + probe_);
    successes_ = 0;
    held_ = false;
  }

  void on_pushback(double held) override {
    const bool cap_fell = probe_ == 0 || held < window_ - probe_ - 1;
    move_to(std::min(held, probe_ > 0 ? window_ - probe_ : std::floor(window_ * settings_.cut)));
    // A cap that has just fallen may well rise again.
    eager_probes_ = cap_fell ? 6 : std::max(0, eager_probes_ - 1);
    gap_ = eager_probes_ > 0 ? first_gap : std::clamp(gap_ * 2, first_gap, longest_gap);
    probe_ = successes_ = 0;
    streak_ = 0;
  }

  bool probing() const override { return probe_ > 0; }

 private:
  static constexpr double first_gap = 16;
  static constexpr double longest_gap = 128;

  double gap_ = first_gap;  // successes between probes
  double successes_ = 0;
  double probe_ = 0;  // the size of the last step, unless a cut has followed it
  bool held_ = false;
  int streak_ = 0;
  int eager_probes_ = 0;
};

// Velocity form: each sample moves the window by a share of itself. Nothing builds up at `min` or `max`,
// and at zero error nothing moves.
class Pid final : public Controller {
 public:
  Pid(const ControllerSettings& settings, double window) : Controller(settings, window) {}

  void on_success(bool in_use) override {
    in_use_ = in_use_ || in_use;
    count();
  }

  void on_pushback(double held) override {
    held_ = held;
    ++failures_;
    count();
  }

  bool probing() const override { return true; }

 private:
  void count() {
    if (constexpr double least_sample = 20; ++results_ < std::max(least_sample, window_)) return;
    const double error = settings_.target - failures_ / results_;
    const double change =
        settings_.kp * (error - error_) + settings_.ki * error + settings_.kd * (error - 2 * error_ + earlier_error_);
    if (change < 0 || in_use_) apply(std::min(change, 0.5));
    earlier_error_ = error_;
    error_ = error;
    results_ = failures_ = 0;
    in_use_ = false;
  }

  // Going below what the provider was seen to hold would only waste it. That part of a cut delays the next rise.
  void apply(double change) {
    const double wanted = window_ * (1 + change - owed_);
    const double least = change < 0 ? std::clamp(held_, window_ / 2, window_) : window_;
    constexpr double most_owed = 2;
    owed_ = std::clamp((least - wanted) / window_, 0.0, most_owed);
    move_to(std::max(wanted, least));
  }

  double held_ = 0;
  double owed_ = 0;
  double results_ = 0;
  double failures_ = 0;
  bool in_use_ = false;
  double error_ = 0;
  double earlier_error_ = 0;
};

}  // namespace

Controller::Controller(const ControllerSettings& settings, double window)
    : settings_(settings), window_(std::clamp(window, settings.min, settings.max)) {}

std::unique_ptr<Controller> Controller::make(const ControllerSettings& settings, double window) {
  switch (settings.kind) {
    case ControllerSettings::Kind::aimd: return std::make_unique<Aimd>(settings, window);
    case ControllerSettings::Kind::pid: return std::make_unique<Pid>(settings, window);
    case ControllerSettings::Kind::fixed: break;
  }
  return std::make_unique<Fixed>(settings);
}

double Controller::window() const { return std::floor(window_ + epsilon); }

void Controller::move_to(double window) { window_ = std::clamp(window, settings_.min, settings_.max); }

}  // namespace penstock::pacing
