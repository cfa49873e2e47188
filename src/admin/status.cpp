#include <fmt/format.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cmath>

#include "admin/views.h"
#include "http/date.h"
#include "proxy/problem.h"

namespace penstock::admin {
namespace {

namespace json = boost::json;
using pacing::Reason;
using pacing::Verdict;

json::value number(std::optional<double> value) {
  if (!value || !std::isfinite(*value)) return nullptr;
  const double rounded = std::round(*value * 1000) / 1000;
  return rounded == std::floor(rounded) && rounded < 1e18 ? json::value(static_cast<std::int64_t>(rounded))
                                                          : json::value(rounded);
}

json::array limits_of(const std::vector<pacing::Gauge>& gauges) {
  json::array limits;
  for (const pacing::Gauge& gauge : gauges) {
    // Clients name partitions, in any bytes that they like.
    std::string partition = gauge.partition;
    std::ranges::replace_if(
        partition, [](char c) { return c < ' ' || c > '~'; }, '?');
    limits.push_back(json::object{{"limit", gauge.label},
                                  {"only", partition},
                                  {"source", gauge.stated ? "stated" : "learned"},
                                  {"size", number(gauge.size)},
                                  {"remaining", number(gauge.remaining)},
                                  {"full_in_seconds", number(gauge.full_in)}});
  }
  return limits;
}

json::object key_status(const pacing::KeyReport& key) {
  const bool active = key.held_by == Reason::none;
  json::object attempts;
  for (std::size_t verdict = 0; verdict < key.attempts.size(); ++verdict)
    attempts[pacing::verdict_names[verdict]] = key.attempts[verdict];
  return {{"name", key.name},
          {"account", key.account},
          {"state", proxy::state_name(key.held_by)},
          {"why", active ? "" : proxy::explain(key.held_by)},
          {"back_in_seconds", number(active ? std::nullopt : std::optional(key.held_for))},
          {"attempts", std::move(attempts)},
          {"limits", limits_of(key.gauges)}};
}

std::string summary_of(const pacing::Report& report) {
  const auto count = [&](auto test) {
    return std::ranges::count_if(report.keys, [&](const auto& key) { return test(key.held_by); });
  };
  const auto out = count([](Reason reason) { return reason >= Reason::spent; });
  const std::string waiting = fmt::format("{} {} waiting", report.queued, report.queued == 1 ? "call is" : "calls are");
  if (report.paused) return fmt::format("Paused by an operator; {}.", waiting);
  if (report.queued > 0) return fmt::format("{} because {}.", waiting, proxy::explain(report.holding));
  if (out == std::ssize(report.keys))
    return fmt::format("No key can serve: {}.", proxy::explain(report.keys.front().held_by));
  return out == 0 ? "Nothing is holding calls back."
                  : fmt::format("No call is waiting, but {} of {} keys {} out of use.", out, report.keys.size(),
                                out == 1 ? "is" : "are");
}

json::object upstream_status(const proxy::Server& server, const proxy::Route& route) {
  proxy::Upstream& upstream = *route.upstream;
  const pacing::Report report = upstream.report();
  std::uint64_t calls = 0;
  for (int status = 0; status <= telemetry::Counters::most_status; ++status) calls += upstream.count_of(status);
  double waited = 0;
  for (const auto& counters : upstream.counters) waited += counters.queue_wait.sum.get();
  std::uint64_t refusals = 0;
  json::array keys;
  for (const pacing::KeyReport& key : report.keys) {
    keys.push_back(key_status(key));
    for (const Verdict verdict : {Verdict::throttled, Verdict::quota_exhausted, Verdict::key_invalid})
      refusals += key.attempts[static_cast<std::size_t>(verdict)];
  }
  return {{"name", upstream.name()},
          {"base_url", server.base_url(route)},
          {"summary", summary_of(report)},
          {"paused", report.paused},
          {"replicas", number(std::max(1.0, report.replicas))},
          {"queued", report.queued},
          {"in_flight", number(report.in_flight)},
          {"window", number(report.window)},
          {"calls_total", calls},
          {"refusals_total", refusals},
          {"wait_seconds_total", number(waited)},
          {"limits", limits_of(report.gauges)},
          {"keys", std::move(keys)}};
}

}  // namespace

std::string status_json(const proxy::Server& server, const Vitals& vitals) {
  json::array upstreams;
  for (const proxy::Route& route : server.routes().all) upstreams.push_back(upstream_status(server, route));
  json::array warnings;
  if (!vitals.ready) warnings.emplace_back("The proxy is shutting down.");
  if (!vitals.reload_error.empty())
    warnings.emplace_back("The last reload failed, so the old settings hold: " + vitals.reload_error);
  if (const std::string failure = server.state_failure(); !failure.empty())
    warnings.emplace_back("Usage cannot be saved: " + failure);
  for (const proxy::Route& route : server.routes().all) {
    const std::string failure = route.upstream->store_failure();
    if (failure.empty()) continue;
    warnings.emplace_back(
        fmt::format("The shared store (Redis) is unreachable or being rejoined, so {} keeps to its last share: {}",
                    route.upstream->name(), failure));
  }
  return json::serialize(json::object{{"version", PENSTOCK_VERSION},
                                      {"time", http::format_timestamp(net::wall_clock(), 3)},
                                      {"uptime_seconds", number(net::monotonic_clock() - vitals.started_at)},
                                      {"warnings", std::move(warnings)},
                                      {"upstreams", std::move(upstreams)}}) +
         '\n';
}

}  // namespace penstock::admin
