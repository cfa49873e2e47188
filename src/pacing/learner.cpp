#include "pacing/learner.h"

#include <algorithm>

namespace penstock::pacing {
namespace {

constexpr std::size_t most_meters = 8;
constexpr std::size_t longest_log = 65536;
constexpr std::size_t log_without_readings = 256;
constexpr std::size_t answers_until_silent = 32;
constexpr double calls_before_care = 24;
constexpr double most_rivals = 8;
constexpr double served = -1;  // in Hold::amount, once the prober is done with it

double start_of(const Learner::Setup& setup) {
  const bool ramps = !setup.told && setup.concurrency.kind != ControllerSettings::Kind::fixed;
  return ramps ? std::max(setup.concurrency.initial, setup.concurrency.min) / setup.accounts : setup.concurrency.max;
}

}  // namespace

Learner::Learner(const Surroundings& surroundings, const Setup& setup)
    : surroundings_(surroundings), prober_(surroundings, start_of(setup)) {
  configure(setup);
}

void Learner::configure(const Setup& setup) {
  setup_ = setup;
  ControllerSettings own = setup.concurrency;
  own.min = std::ceil(own.min / setup.accounts);
  prober_.configure(own);
}

bool Learner::careful() const {
  return setup_.expects_readings && !answered_ &&
         prober_.window() >= std::max(4.0, calls_before_care / setup_.accounts);
}

Wait Learner::wait(Seconds now, const Ask& ask) {
  // A replay walks the log, so with a long log it waits for several answers.
  if (unreplayed_ > 0 && unreplayed_ * 16 >= log_.size()) refresh_meters();
  Wait wait;
  for (Meter& meter : meters_) wait.extend(meter.wait(now, ask, surroundings_.calls));
  if (wait.blocks(now) && unreplayed_ > 0 && wait.until > now + 0.02) {
    refresh_meters();
    return this->wait(now, ask);
  }
  return wait.blocks(now) ? wait : prober_.wait(now, ask, careful());
}

void Learner::refresh_meters() {
  for (Meter& meter : meters_) meter.replay(log_);
  unreplayed_ = 0;
}

double Learner::capacity(Seconds now, Seconds by, const Ask& ask) {
  if (unreplayed_ > 0) refresh_meters();
  double calls = unlimited;
  for (Meter& meter : meters_) calls = std::min(calls, meter.capacity(now, by, ask));
  return calls;
}

void Learner::take(Seconds now, const Ask& ask, Hold& hold) {
  last_used = now;
  prober_.take(now, ask, careful(), hold);
  for (Meter& meter : meters_) meter.take(now, ask.cost);
  trim_log();
  hold.serial = log_.push({now, ask.cost, Send::State::unwritten, surroundings_.earlier_calls});
}

void Learner::trim_log() {
  const bool silent = answers_without_readings_ >= answers_until_silent;
  while (log_.size() >= (silent ? log_without_readings : longest_log)) log_.pop_front();
  if (meters_.empty()) return;
  const std::uint64_t anchor = std::ranges::min_element(meters_, {}, &Meter::anchor)->anchor();
  while (log_.holds(anchor) && log_.first() < anchor && log_[anchor].at - log_.front().at >= Meter::overtaking) {
    log_.pop_front();
  }
}

void Learner::written(Seconds now, Hold& hold) {
  hold.stamp = now;
  if (!log_.holds(hold.serial)) return;
  if (const Send& send = log_[hold.serial]; now - send.at > Meter::overtaking) {
    for (Meter& meter : meters_) meter.written_late(send.at, now, send.cost);
  }
  log_[hold.serial].at = now;
  log_[hold.serial].state = Send::State::unanswered;
}

void Learner::answered(Seconds now, Hold& hold, const Feedback& feedback) {
  const bool refused = is_refusal(feedback.verdict);
  bool explained = feedback.verdict != Verdict::throttled || feedback.blame == Blame::request;
  answered_ = answered_ || feedback.verdict == Verdict::ok || !feedback.readings.empty();
  answers_without_readings_ = feedback.readings.empty() ? answers_without_readings_ + 1 : 0;
  if (answers_without_readings_ == answers_until_silent) meters_.clear();

  if (log_.holds(hold.serial)) {
    log_[hold.serial].state = refused ? Send::State::voided : Send::State::accepted;
    for (const Reading& reading : feedback.readings) {
      auto meter = std::ranges::find(meters_, reading.name, &Meter::name);
      const bool is_new = meter == meters_.end();
      if (is_new) {
        if (meters_.size() == most_meters) meters_.erase(std::ranges::min_element(meters_, {}, &Meter::anchor));
        meter = meters_.emplace(meters_.end(), reading, std::min(setup_.accounts, most_rivals),
                                std::min(surroundings_.replicas, most_rivals));
      }
      meter->observe(now, reading, log_, hold.serial, refused);
      if (is_new) meter->replay(log_);
      explained = explained || Meter::explains(reading, log_[hold.serial].cost);
    }
    if (!meters_.empty()) unreplayed_ += refused ? log_.size() : 1;
  } else {
    for (const Reading& reading : feedback.readings) {
      const auto meter = std::ranges::find(meters_, reading.name, &Meter::name);
      if (meter != meters_.end()) meter->observe_late(reading);
    }
    explained = explained || std::ranges::any_of(feedback.readings, [](const Reading& reading) {
                  return reading.unit != Unit::requests || reading.remaining < 1;
                });
  }

  if (refused) {
    prober_.on_refusal(now, hold, explained, feedback.wait_is_reset ? 0 : feedback.wait.value_or(0));
  } else if (feedback.verdict == Verdict::ok || feedback.verdict == Verdict::client_error) {
    hold.amount = served;
  }
}

void Learner::finished(Seconds now, Hold& hold, bool sent, const std::optional<Usage>& usage) {
  if (!sent && log_.holds(hold.serial)) {
    log_[hold.serial].state = Send::State::voided;
    ++unreplayed_;
  }
  if (usage) {
    for (Meter& meter : meters_) meter.charge_output(now, usage->output);
  }
  prober_.on_finish(now, hold.amount == served);
}

void Learner::describe(Seconds now, std::vector<Gauge>& out) {
  const std::size_t first = out.size();
  refresh_meters();
  for (Meter& meter : meters_) out.push_back(meter.describe(now));
  prober_.describe(out);
  for (std::size_t index = first; index < out.size(); ++index) out[index].partition = partition;
}

}  // namespace penstock::pacing
