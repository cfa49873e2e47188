#include <fmt/format.h>

#include <csignal>

#include "cli/commands.h"
#include "cli/service.h"
#include "providers/json_scan.h"

namespace penstock::cli {
namespace {

Service::Loader loader_for(const ServeOptions& options) {
  if (!options.file.empty()) return [file = options.file] { return config::load_file(file); };
  if (options.providers.empty())
    throw std::runtime_error(
        "name a provider or a file: `penstock serve openai`, or `penstock serve -c penstock.yaml`");
  std::string text = config::starter_config(options.providers, true);
  if (!options.listen.empty()) text += fmt::format("listen: {}\n", providers::json_quote(options.listen));
  if (!options.admin.empty()) text += fmt::format("admin: {{listen: {}}}\n", providers::json_quote(options.admin));
  if (!options.state.empty()) text += fmt::format("state: {}\n", providers::json_quote(options.state));
  return [text] { return config::load_text(text, "(command line)"); };
}

void announce(const Service& service) {
  fmt::print("Penstock {} is ready. Give your app this base URL, and {} as its API key:\n", PENSTOCK_VERSION,
             service.server().routes().clients.empty() ? "any text" : "its client token");
  for (const proxy::Route& route : service.server().routes().all) {
    const std::size_t keys = route.settings->keys.size();
    fmt::print("  {}  {}  ({})\n", route.settings->name, service.server().base_url(route),
               keys == 0 ? "no keys: the app sends its own" : fmt::format("{} {}", keys, keys == 1 ? "key" : "keys"));
  }
  const config::Address& admin = service.admin_address();
  fmt::print("Dashboard and metrics: {}{}\n", admin.socket_path.empty() ? "http://" : "", admin.text());
  std::fflush(stdout);
}

}  // namespace

int serve(const ServeOptions& options) {
  net::Loop loop;
  std::optional<Service> service;
  loop.on_signals({SIGHUP, SIGINT, SIGTERM}, [&](int signal) {
    if (signal == SIGHUP) {
      service->reload(true);
    } else {
      service->shut_down();
    }
  });
  announce(service.emplace(loop, loader_for(options)));
  loop.run();
  return 0;
}

}  // namespace penstock::cli
