// `scale`: the scheduler's own time a call as waiters, keys and models multiply.
// `controllers`: each controller's window against a cap that falls and returns, as CSV.
#include <fmt/format.h>

#include <chrono>
#include <deque>

#include "simulation.h"

namespace {

using namespace penstock;
using pacing::Call;
using pacing::Limit;
using simulation::Seconds;

// A line of constant length: each call that is served is followed by a new one.
double microseconds_a_call(std::size_t waiters, std::size_t keys, std::size_t models) {
  constexpr double calls = 300000;
  pacing::Policy policy{.max_queue = waiters + 1};
  for (std::size_t key = 0; key < keys; ++key) policy.keys.push_back(simulation::key_named(std::to_string(key)));
  const double rate = 1000 / static_cast<double>(keys);
  policy.limits = {{.kind = Limit::Kind::bucket, .amount = rate, .per = 1, .burst = 2},
                   {.kind = Limit::Kind::bucket,
                    .amount = 1000,
                    .per = 1,
                    .burst = 100,
                    .scope = pacing::Scope::upstream,
                    .by = pacing::By::model}};
  std::vector<std::string> names;
  for (std::size_t model = 0; model < models; ++model) names.push_back(fmt::format("model-{}", model));
  std::deque<Call> line(waiters);
  pacing::Scheduler scheduler;
  scheduler.configure(0, policy);
  Seconds now = 0;
  std::size_t submitted = 0;
  const auto submit = [&](Call& call) {
    call.request = {.model = names[submitted++ % models], .patience = 1e6};
    scheduler.submit(now, call);
    if (call.state == Call::State::granted) scheduler.decided.push_back(&call);
  };
  const auto began = std::chrono::steady_clock::now();
  for (Call& call : line) submit(call);
  while (static_cast<double>(submitted - waiters) < calls) {
    if (scheduler.decided.empty()) scheduler.poll(now = std::max(now, scheduler.next_poll()));
    for (Call* call : std::exchange(scheduler.decided, {})) {
      scheduler.answered(now, *call, {});
      scheduler.finish(now, *call);
      submit(*call);
    }
  }
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count() / calls;
}

void print_scale() {
  fmt::print("| Waiters | Keys | Models | µs a call |\n| --- | --- | --- | --- |\n");
  for (const auto& [waiters, keys, models] : std::vector<std::array<std::size_t, 3>>{
           {50, 3, 1}, {50000, 3, 1}, {50000, 10000, 1}, {50000, 3, 1000}, {5000, 1000, 100}, {50000, 10000, 1000}}) {
    fmt::print("| {} | {} | {} | {:.2f} |\n", waiters, keys, models, microseconds_a_call(waiters, keys, models));
  }
}

void print_controllers() {
  using Kind = pacing::ControllerSettings::Kind;
  for (const auto& [name, settings] : std::vector<std::pair<std::string, pacing::ControllerSettings>>{
           {"aimd", {}}, {"pid", {.kind = Kind::pid}}, {"fixed", {.kind = Kind::fixed, .max = 30}}}) {
    simulation::Random random(1);
    simulation::Scenario scenario{.enforcers = {{.kind = simulation::Enforcer::Kind::slots,
                                                 .size = 30,
                                                 .squeeze_from = 20,
                                                 .squeeze_until = 40,
                                                 .share = 0.5}},
                                  .keys = {{0}},
                                  .jobs = simulation::jobs(random, 7000, 0.25)};
    scenario.policy.concurrency = settings;
    simulation::play(scenario, [&, &who = name](Seconds now, bool refused, pacing::Scheduler& scheduler) {
      fmt::print("{},{:.3f},{},{:d}\n", who, now, scheduler.report(now).in_flight, refused);
    });
  }
}

}  // namespace

int main(int argc, char** argv) {
  argc > 1 && std::string_view(argv[1]) == "controllers" ? print_controllers() : print_scale();
}
