#pragma once

#include "admin/admin.h"
#include "config/load.h"
#include "net/file_watcher.h"

namespace penstock::cli {

// A running proxy with its admin port, reloads and shutdown, all on the control thread's loop.
class Service {
 public:
  using Loader = std::function<config::Loaded()>;

  // Throws std::invalid_argument with every error of the configuration, or std::runtime_error.
  Service(net::Loop& loop, Loader load);

  // Returns what went wrong, or nothing.
  std::string reload(bool even_if_unchanged);
  // Drains, and then stops the loop. Asking again skips the wait that is under way.
  void shut_down();

  const proxy::Server& server() const { return *server_; }
  const config::Address& admin_address() const { return admin_port_->address(); }

 private:
  void watch(const config::Loaded& loaded);
  std::unique_ptr<admin::SmallServer> open_admin_port(const config::Address& address);

  net::Loop& loop_;
  Loader load_;
  telemetry::Log log_;
  admin::Vitals vitals_;
  std::unique_ptr<proxy::Server> server_;
  std::unique_ptr<admin::Admin> admin_;
  std::shared_ptr<admin::SmallServer> admin_port_;
  std::shared_ptr<const config::Settings> first_settings_;
  net::FileWatcher watcher_;
  net::Timer poll_;
  std::uint64_t digest_ = 0;
  net::Timer shutdown_;
  int shutdown_step_ = 0;
};

std::string all_errors(const config::Loaded& loaded);

}  // namespace penstock::cli
