#include "pacing/report.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace penstock::pacing {
namespace {

// Clients can invent models, and each gauge becomes a time series.
constexpr std::size_t most_gauges = 32;

void hold(KeyReport& key, Reason reason, Seconds span) {
  if (reason == Reason::none || (key.held_by != Reason::none && key.held_for >= span)) return;
  key.held_by = reason;
  key.held_for = span;
}

void hold(KeyReport& key, const Standing& standing, Seconds now) {
  hold(key, standing.shown_reason(now), standing.disabled ? never : std::max(0.0, standing.until() - now));
}

void hold_if_spent(KeyReport& key, const std::vector<Rule>& rules, Seconds now) {
  for (const Rule& rule : rules) {
    const Wait wait = rule.gate->wait(now, {});
    if (wait.reason == Reason::calendar_quota) hold(key, Reason::spent, rule.gate->memory(now));
  }
}

}  // namespace

Report report_on(KeyPool& pool, Seconds now) {
  std::unordered_map<std::uint64_t, std::vector<Gauge>> gauges;
  std::unordered_map<std::uint64_t, double> windows;
  std::unordered_map<std::uint64_t, const Standing*> cooling;
  double narrowest = pool.service_window->window();
  for (const auto& [id, gate] : pool.gates) {
    if (const auto* learner = dynamic_cast<const Learner*>(gate.get())) {
      windows[gate->owner] += learner->window();
      if (learner->standing && learner->standing->reason(now) != Reason::none)
        cooling[gate->owner] = learner->standing.get();
    }
    if (const auto* window = dynamic_cast<const ServiceWindow*>(gate.get()))
      narrowest = std::min(narrowest, window->window());
    const Allowance* allowance = gate->as_allowance();
    const bool is_blank = allowance != nullptr && allowance->limit().by != By::nothing && gate->partition.empty();
    const bool is_retired = allowance != nullptr && !pool.enforces(allowance->rule);
    if (gate->owner == 0 || is_blank || is_retired) continue;
    auto& list = gauges[gate->owner];
    if (list.size() < most_gauges || gate->partition.empty()) gate->describe(now, list);
  }
  for (auto& [owner, list] : gauges) {
    std::ranges::sort(list, {}, [](const Gauge& gauge) { return std::tie(gauge.partition, gauge.label); });
  }

  Report report;
  report.in_flight = pool.service_window->in_flight();
  report.paused = pool.service_standing->disabled;
  report.replicas = pool.policy().shared ? pool.lease_terms.replicas : 0;
  report.apart = pool.lease_terms.apart;
  if (!pool.service_rules.empty()) report.gauges = gauges[pool.service_rules.front().owner];
  double window = 0;
  for (const auto& key : pool.keys) {
    const Group& group = pool.groups[key->group];
    KeyReport& entry = report.keys.emplace_back();
    entry.name = key->spec.name;
    entry.account = key->spec.account;
    entry.attempts = key->standing->attempts;
    for (const std::uint64_t owner : {key->id, key->account}) {
      if (const auto found = gauges.find(owner); found != gauges.end()) {
        entry.gauges.insert(entry.gauges.end(), found->second.begin(), found->second.end());
      }
    }
    hold(entry, *key->standing, now);
    hold(entry, *group.standing, now);
    if (const auto found = cooling.find(key->account); found != cooling.end()) hold(entry, *found->second, now);
    hold_if_spent(entry, group.rules, now);
    hold_if_spent(entry, key->rules, now);
    if (const auto found = windows.find(key->account); found != windows.end())
      window += std::exchange(found->second, 0);
  }
  const ControllerSettings& settings = pool.policy().concurrency;
  if (settings.kind == ControllerSettings::Kind::fixed) window = settings.max;
  report.window = std::min(narrowest, std::max(window > 0 ? window : settings.initial, settings.min));
  return report;
}

}  // namespace penstock::pacing
