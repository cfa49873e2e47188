#include "cli/service.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace penstock::cli {

using Level = telemetry::Log::Level;

std::string all_errors(const config::Loaded& loaded) { return fmt::format("{}", fmt::join(loaded.errors, "\n")); }

Service::Service(net::Loop& loop, Loader load)
    : loop_(loop),
      load_(std::move(load)),
      watcher_(loop, [this] { reload(false); }),
      poll_(loop, [this] { reload(false); }),
      shutdown_(loop, [this] { shut_down(); }) {
  const config::Loaded loaded = load_();
  if (!loaded.settings) throw std::invalid_argument(all_errors(loaded));
  first_settings_ = loaded.settings;
  digest_ = loaded.digest;
  log_.configure(loaded.settings->log);
  watch(loaded);
  server_ = std::make_unique<proxy::Server>(loaded.settings, log_);
  const auto vitals = [this] {
    vitals_.dropped_log_lines = log_.dropped();
    return vitals_;
  };
  admin_ = std::make_unique<admin::Admin>(*server_, vitals, [this] { return reload(true); });
  admin_port_ = open_admin_port(loaded.settings->admin_listen);
}

std::unique_ptr<admin::SmallServer> Service::open_admin_port(const config::Address& address) {
  return std::make_unique<admin::SmallServer>(
      loop_, address, [this](const http::Head& request, bool is_local) { return admin_->answer(request, is_local); });
}

void Service::watch(const config::Loaded& loaded) {
  constexpr net::Seconds poll_gap = 2;
  if (!loaded.files.empty() && !watcher_.watch(loaded.files)) poll_.set_after(poll_gap);
}

std::string Service::reload(bool even_if_unchanged) {
  if (shutdown_step_ > 1) return "the proxy is shutting down";
  const config::Loaded loaded = load_();
  watch(loaded);
  if (std::exchange(digest_, loaded.digest) == loaded.digest && !even_if_unchanged) return vitals_.reload_error;
  try {
    if (!loaded.settings) throw std::runtime_error(all_errors(loaded));
    const config::Settings& settings = *loaded.settings;
    const bool admin_moves =
        settings.admin_listen != server_->routes().settings->admin_listen && settings.admin_listen != admin_address();
    auto new_port = admin_moves ? open_admin_port(settings.admin_listen) : nullptr;
    server_->reload(loaded.settings);
    // The old port may be answering this very request, so it closes later.
    if (admin_moves) loop_.post([old = std::exchange(admin_port_, std::move(new_port))] {});
    log_.configure(settings.log);
    vitals_.reload_error.clear();
    log_.write(Level::info, "settings reloaded");
    if (settings.threads != first_settings_->threads || settings.state != first_settings_->state ||
        settings.store != first_settings_->store) {
      log_.write(Level::warning, "a change to threads or state takes effect at the next start");
    }
  } catch (const std::runtime_error& error) {
    vitals_.reload_error = error.what();
    log_.write(Level::error, "reload failed, so the old settings hold", {{"why", vitals_.reload_error}});
  }
  return vitals_.reload_error;
}

void Service::shut_down() {
  constexpr net::Seconds last_words = 0.2;
  const config::Settings& settings = *server_->routes().settings;
  switch (shutdown_step_++) {
    case 0:
      vitals_.ready = false;
      log_.write(Level::info, "shutting down");
      return shutdown_.set_after(settings.drain_delay);
    case 1: server_->drain(loop_, [this] { loop_.stop(); }); return shutdown_.set_after(settings.drain_timeout);
    case 2: server_->abandon(); return shutdown_.set_after(last_words);
    default: loop_.stop();
  }
}

}  // namespace penstock::cli
