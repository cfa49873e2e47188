#pragma once

#include <string>

#include "config/embedded.h"
#include "proxy/server.h"

namespace penstock::admin {

// What the process knows about itself.
struct Vitals {
  net::Seconds started_at = net::monotonic_clock();
  bool ready = true;
  std::string reload_error;  // of the last reload, if it failed
  std::uint64_t dropped_log_lines = 0;
};

// Prometheus' text format.
std::string metrics_text(const proxy::Server& server, const Vitals& vitals);
std::string status_json(const proxy::Server& server, const Vitals& vitals);

std::span<const config::EmbeddedFile> dashboard_files();

}  // namespace penstock::admin
