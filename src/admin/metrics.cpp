#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <deque>

#include "admin/views.h"
#include "proxy/problem.h"

namespace penstock::admin {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

ClientMetric& add(MetricFamily& family, Labels labels, double value = 0) {
  ClientMetric& metric = family.metric.emplace_back();
  metric.label = std::move(labels);
  metric.counter.value = metric.gauge.value = value;
  return metric;
}

void add_histogram(MetricFamily& family, const proxy::Upstream& upstream,
                   telemetry::Histogram telemetry::Counters::*member) {
  auto& histogram = add(family, {{"upstream", upstream.name()}}).histogram;
  const auto& bounds = telemetry::Histogram::bounds;
  for (std::size_t index = 0; index <= bounds.size(); ++index) {
    for (const auto& counters : upstream.counters) histogram.sample_count += (counters.*member).counts[index].get();
    histogram.bucket.push_back({histogram.sample_count, index < bounds.size() ? bounds[index] : pacing::unlimited});
  }
  for (const auto& counters : upstream.counters) histogram.sample_sum += (counters.*member).sum.get();
}

class Scrape {
 public:
  void add_upstream(proxy::Upstream& upstream) {
    const ClientMetric::Label name{"upstream", upstream.name()};
    for (int status = 0; status <= telemetry::Counters::most_status; ++status) {
      const std::uint64_t count = upstream.count_of(status);
      // A series that appears already at 1 shows no increase, so the ones that alerts watch start at 0.
      const bool is_watched = status == 200 || status == 429 || (status >= 502 && status <= 504);
      if (count > 0 || is_watched) add(requests_, {name, {"code", std::to_string(status)}}, static_cast<double>(count));
    }
    add_histogram(queue_wait_, upstream, &telemetry::Counters::queue_wait);
    add_histogram(latency_, upstream, &telemetry::Counters::upstream_latency);

    const pacing::Report report = upstream.report();
    add(queue_depth_, {name}, static_cast<double>(report.queued));
    add(in_flight_, {name}, report.in_flight);
    add(window_, {name}, report.window);
    if (report.replicas > 0) {
      add(store_up_, {name}, report.apart ? 0 : 1);
      add(replicas_, {name}, report.replicas);
    }
    add_gauges(name, "", report.gauges);
    // With thousands of keys, series that only say "no" would be most of the scrape.
    const bool is_small = report.keys.size() <= 100;
    for (const pacing::KeyReport& key : report.keys) add_key(name, key, is_small);
  }

  void add_process(const proxy::Server& server, const Vitals& vitals) {
    add(family("penstock_connections", "Open client connections.", MetricType::Gauge), {},
        static_cast<double>(server.connections()));
    add(family("penstock_config_last_reload_successful", "0 while a bad configuration is being ignored.",
               MetricType::Gauge),
        {}, vitals.reload_error.empty() ? 1 : 0);
    add(family("penstock_state_writable", "0 while usage cannot be saved.", MetricType::Gauge), {},
        server.state_failure().empty() ? 1 : 0);
    add(family("penstock_log_lines_dropped_total", "Log lines lost to a slow reader.", MetricType::Counter), {},
        static_cast<double>(vitals.dropped_log_lines));
  }

  std::string text() {
    return prometheus::TextSerializer().Serialize(
        {std::move_iterator(families_.begin()), std::move_iterator(families_.end())});
  }

 private:
  MetricFamily& family(const char* name, const char* help, MetricType type) {
    return families_.emplace_back(MetricFamily{name, help, type, {}});
  }

  void add_key(const ClientMetric::Label& upstream, const pacing::KeyReport& key, bool with_zeros) {
    for (std::size_t verdict = 0; verdict < key.attempts.size(); ++verdict) {
      if (key.attempts[verdict] == 0 && !with_zeros) continue;
      add(attempts_, {upstream, {"key", key.name}, {"verdict", std::string(pacing::verdict_names[verdict])}},
          static_cast<double>(key.attempts[verdict]));
    }
    using enum pacing::Reason;
    for (const pacing::Reason reason : {none, cooling, spent, invalid, disabled}) {
      const bool is_it = proxy::state_name(reason) == proxy::state_name(key.held_by);
      if (is_it || with_zeros)
        add(key_state_, {upstream, {"key", key.name}, {"state", std::string(proxy::state_name(reason))}},
            is_it ? 1 : 0);
    }
    add_gauges(upstream, key.name, key.gauges);
  }

  // Clients name the models, so those stay out of labels: a limit by model shows its emptiest.
  void add_gauges(const ClientMetric::Label& upstream, const std::string& key,
                  const std::vector<pacing::Gauge>& gauges) {
    std::map<std::string_view, const pacing::Gauge*> emptiest;
    for (const pacing::Gauge& gauge : gauges) {
      const pacing::Gauge*& known = emptiest[gauge.label];
      if (known == nullptr || gauge.remaining < known->remaining) known = &gauge;
    }
    for (const auto& [label, gauge] : emptiest) {
      const Labels labels{upstream, {"key", key}, {"limit", std::string(label)}};
      if (gauge->remaining) add(remaining_, labels, *gauge->remaining);
      add(size_, labels, gauge->size);
    }
  }

  std::deque<MetricFamily> families_;
  MetricFamily& requests_ =
      family("penstock_requests_total", "Calls answered, by the status that the client got; 499 if it left first.",
             MetricType::Counter);
  MetricFamily& attempts_ =
      family("penstock_attempts_total", "Tries sent to the provider, by what each answer meant.", MetricType::Counter);
  MetricFamily& queue_depth_ = family("penstock_queue_depth", "Calls waiting their turn.", MetricType::Gauge);
  MetricFamily& in_flight_ = family("penstock_in_flight", "Calls that hold a key.", MetricType::Gauge);
  MetricFamily& window_ = family("penstock_concurrency_limit", "The adaptive concurrency window.", MetricType::Gauge);
  MetricFamily& queue_wait_ =
      family("penstock_queue_wait_seconds", "The sum of each call's waits.", MetricType::Histogram);
  MetricFamily& latency_ = family("penstock_upstream_latency_seconds", "From a try's start to the head of its answer.",
                                  MetricType::Histogram);
  MetricFamily& key_state_ = family("penstock_key_state", "1 for the state that the key is in.", MetricType::Gauge);
  MetricFamily& remaining_ =
      family("penstock_quota_remaining", "What is left of each stated or learned limit.", MetricType::Gauge);
  MetricFamily& store_up_ = family(
      "penstock_store_up", "0 while this replica lives on its share, without the shared store.", MetricType::Gauge);
  MetricFamily& replicas_ = family("penstock_replicas", "Replicas that the shared store knows.", MetricType::Gauge);
  MetricFamily& size_ =
      family("penstock_quota_size", "What each stated or learned limit holds when full.", MetricType::Gauge);
};

}  // namespace

std::string metrics_text(const proxy::Server& server, const Vitals& vitals) {
  Scrape scrape;
  for (const proxy::Route& route : server.routes().all) scrape.add_upstream(*route.upstream);
  scrape.add_process(server, vitals);
  return scrape.text();
}

}  // namespace penstock::admin
