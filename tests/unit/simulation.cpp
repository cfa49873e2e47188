#include "simulation.h"

#include <algorithm>
#include <map>
#include <queue>
#include <utility>

#include "pacing/retry.h"

namespace penstock::simulation {

using pacing::Call;
using pacing::Feedback;
using pacing::Verdict;

double Enforcer::remaining(Seconds now) {
  const bool squeezed = now >= squeeze_from && now < squeeze_until;
  if (kind == Kind::bucket) {
    const Seconds lean = std::max(0.0, std::min(now, squeeze_until) - std::max(seen, squeeze_from));
    spent = std::max(0.0, spent - size / per * (now - seen - lean * (1 - share)) + rival_rate * (now - seen));
  } else if (kind == Kind::fixed) {
    if (std::floor(now / per) != std::floor(seen / per)) spent = 0;
  } else {
    std::erase_if(ends, [&](Seconds end) { return end <= now; });
    spent = static_cast<double>(ends.size());
  }
  seen = now;
  return (squeezed && kind == Kind::slots ? std::floor(size * share) : size) - spent;
}

Seconds Enforcer::reset(Seconds now) {
  remaining(now);
  if (kind == Kind::bucket) return spent * per / size;
  if (kind == Kind::fixed) return per - std::fmod(now, per);
  return ends.empty() ? 0 : *std::min_element(ends.begin(), ends.end()) - now;
}

Seconds Enforcer::wait(Seconds now, const Job& job) {
  const double shortfall = cost(job) - remaining(now);
  if (shortfall <= 1e-9) return 0;
  return std::max(1e-6, kind == Kind::bucket ? shortfall * per / size : reset(now));
}

void Enforcer::take(Seconds now, const Job& job) {
  spent += cost(job);
  if (kind == Kind::sliding) ends.push_back(now + per);
  if (kind == Kind::slots) ends.push_back(now + job.latency);
}

double between(Random& random, double low, double high) {
  return low + (high - low) * std::ldexp(static_cast<double>(random() >> 11), -53);
}

std::vector<Job> jobs(Random& random, double count, Seconds latency, Seconds least_delay) {
  constexpr std::array<double, 4> sizes{100, 200, 400, 1600};
  std::vector<Job> all(static_cast<std::size_t>(count));
  for (Job& job : all) {
    job = {latency * between(random, 0.6, 1.4), least_delay + between(random, 0.001, 0.011), sizes[random() % 4]};
  }
  return all;
}

pacing::KeySpec key_named(const std::string& name, const std::string& account) {
  return {name, "hash of " + name, name, account, {}, {}};
}

namespace {

// Charges every limit of the key and returns 0, or charges none and returns the wait.
Seconds admit(Scenario& scenario, std::size_t key, Seconds now, const Job& job) {
  Seconds wait = 0;
  for (const std::size_t index : scenario.keys[key]) wait = std::max(wait, scenario.enforcers[index].wait(now, job));
  if (wait > 0) return wait;
  for (const std::size_t index : scenario.keys[key]) scenario.enforcers[index].take(now, job);
  return 0;
}

// A scheduler that knows everything.
Seconds best_time(Scenario scenario) {
  std::priority_queue<Seconds, std::vector<Seconds>, std::greater<>> free_at;
  for (std::size_t client = 0; client < scenario.clients; ++client) free_at.push(0);
  Seconds now = 0;
  Seconds end = 0;
  std::size_t next_key = 0;
  for (const Job& job : scenario.jobs) {
    now = std::max({now, free_at.top(), job.due});
    free_at.pop();
    for (Seconds soonest = pacing::never; soonest > 0; now += soonest) {
      soonest = pacing::never;
      for (std::size_t tried = 0; tried < scenario.keys.size() && soonest > 0; ++tried) {
        soonest = std::min(soonest, admit(scenario, next_key++ % scenario.keys.size(), now, job));
      }
    }
    free_at.push(now + job.delay + job.latency);
    end = std::max(end, now + job.delay + job.latency);
  }
  return end;
}

class Batch {
 public:
  Batch(Scenario scenario, Tracer tracer) : scenario_(std::move(scenario)), tracer_(std::move(tracer)) {}

  Score run() {
    const Seconds best = best_time(scenario_);
    for (std::size_t key = 0; key < scenario_.keys.size() + scenario_.dead_keys; ++key) {
      scenario_.policy.keys.push_back(key_named(std::to_string(key)));
    }
    scheduler_.configure(0, scenario_.policy);
    clients_.resize(scenario_.clients);
    for (std::size_t index = 0; index < clients_.size(); ++index) {
      at(static_cast<double>(index) * 1e-4, [this, index] { next_job(clients_[index]); });
    }
    while (!events_.empty() || scheduler_.next_poll() != pacing::never) {
      // A real timer fires a little late.
      const Seconds poll = scheduler_.next_poll() + 1e-4;
      if (events_.empty() || poll < events_.begin()->first) {
        scheduler_.poll(now_ = std::max(now_, poll));
      } else {
        auto event = events_.extract(events_.begin());
        now_ = event.key();
        event.mapped()();
      }
      while (!scheduler_.decided.empty()) {
        for (Call* call : std::exchange(scheduler_.decided, {})) proceed(static_cast<Client&>(*call));
      }
    }
    // Only the calls that are due last are scored. Those before them are the proxy's past.
    const Seconds start = scenario_.jobs.back().due;
    const auto count = static_cast<double>(std::ranges::count(scenario_.jobs, start, &Job::due));
    return {(best - start) / (now_ - start), refused_ / count, scenario_.jobs.size() - served_};
  }

 private:
  struct Client : Call {
    const Job* job = nullptr;
    int refusals = 0;
  };

  void at(Seconds when, std::function<void()> action) { events_.emplace(when, std::move(action)); }

  void next_job(Client& client) {
    if (started_ == scenario_.jobs.size()) return;
    client.job = &scenario_.jobs[started_++];
    client.refusals = 0;
    if (client.job->due > now_) return at(client.job->due, [this, &client] { submit(client); });
    submit(client);
  }

  void submit(Client& client) {
    client.request.cost = {client.job->tokens, client.job->tokens};
    client.request.patience = 1e7;
    client.request.again = client.refusals > 0;
    scheduler_.submit(now_, client);
    if (client.state != Call::State::waiting) proceed(client);
  }

  void proceed(Client& client) {
    if (client.state == Call::State::refused) return next_job(client);
    scheduler_.written(now_, client);
    at(now_ + client.job->delay, [this, &client] { arrive(client); });
  }

  void arrive(Client& client) {
    const std::size_t key = client.key->index;
    Feedback feedback;
    if (key >= scenario_.keys.size()) {
      feedback.verdict = Verdict::key_invalid;
    } else if (const Seconds wait = admit(scenario_, key, now_, *client.job); wait > 0) {
      feedback.verdict = Verdict::throttled;
      if (scenario_.signals != Signals::none)
        feedback.wait =
            scenario_.signals == Signals::exact_wait || scenario_.signals == Signals::duration ? wait : std::ceil(wait);
    }
    const Seconds takes = (feedback.verdict == Verdict::ok ? client.job->latency : 0) + 3e-4;
    if (scenario_.signals >= Signals::duration && key < scenario_.keys.size()) describe(key, takes, feedback);
    at(now_ + takes, [this, &client, feedback] { answer(client, feedback); });
  }

  void describe(std::size_t key, Seconds takes, Feedback& feedback) {
    for (const std::size_t index : scenario_.keys[key]) {
      Enforcer& limit = scenario_.enforcers[index];
      if (limit.kind == Enforcer::Kind::slots) continue;
      pacing::Reading reading{index, limit.unit, std::floor(limit.remaining(now_) + 1e-9), limit.size,
                              limit.reset(now_)};
      reading.absolute = scenario_.signals == Signals::epoch;
      reading.grain = scenario_.signals == Signals::duration ? 0.001 : 1;
      if (reading.absolute) reading.reset = std::ceil(now_ + *reading.reset - 1e-6) - now_ - takes;
      if (scenario_.signals == Signals::whole_seconds) reading.reset = std::ceil(*reading.reset);
      feedback.readings.push_back(reading);
    }
  }

  void answer(Client& client, const Feedback& feedback) {
    const bool refused = feedback.verdict != Verdict::ok;
    scheduler_.answered(now_, client, feedback);
    scheduler_.finish(now_, client);
    if (tracer_) tracer_(now_, refused, scheduler_);
    refused_ += refused && client.job->due == scenario_.jobs.back().due ? 1 : 0;
    served_ += refused ? 0 : 1;
    const pacing::RetrySettings retry;
    if (!refused || ++client.refusals >= retry.refusals) return next_job(client);
    const Seconds pause =
        (feedback.wait ? pacing::backoff_after_stated_pause : pacing::backoff_after_refusal)(client.refusals, 0.5);
    at(now_ + pause, [this, &client] { submit(client); });
  }

  Scenario scenario_;
  Tracer tracer_;
  pacing::Scheduler scheduler_;
  std::vector<Client> clients_;
  std::multimap<Seconds, std::function<void()>> events_;
  Seconds now_ = 0;
  std::size_t started_ = 0;
  std::size_t served_ = 0;
  double refused_ = 0;
};

}  // namespace

Score play(Scenario scenario, const Tracer& tracer) { return Batch(std::move(scenario), tracer).run(); }

}  // namespace penstock::simulation
