#pragma once

#include <map>

#include "net/listener.h"
#include "proxy/route_builder.h"
#include "proxy/worker.h"

namespace penstock::proxy {

// The proxy as a whole: its threads, listeners, upstreams and state. It is used from one control thread.
class Server {
 public:
  // These throw std::runtime_error with the cause and the fix. A failed reload changes nothing.
  Server(const std::shared_ptr<const config::Settings>& settings, telemetry::Log& log);
  void reload(const std::shared_ptr<const config::Settings>& settings);
  ~Server();

  // Stops accepting, and calls back on `control` once every call has ended.
  void drain(net::Loop& control, std::function<void()> on_drained);
  void abandon();

  const Routes& routes() const { return *routes_; }
  const config::Address& address() const;
  // Where an app should point its SDK.
  std::string base_url(const Route& route) const;
  std::string state_failure() const { return saver_ ? saver_->failure() : std::string(); }
  std::size_t connections() const;

 private:
  struct Door;

  void leave_store();
  void open_state(const std::string& path);
  Upstream& upstream_for(const std::string& name, pacing::Policy policy);
  void on_accept(int descriptor, const std::shared_ptr<const Entrance>& entrance);
  void close_door(std::shared_ptr<Door> door);

  telemetry::Log& log_;
  const std::optional<config::Store> store_;
  RouteBuilder builder_;
  std::unique_ptr<state::Saver> saver_;
  std::map<std::string, state::Batch> stored_;
  bool crashed_ = false;
  std::size_t descriptor_limit_;
  std::vector<std::unique_ptr<Worker>> workers_;
  // One that a reload removes is kept, for the calls still on it and for its counts if it returns.
  std::map<std::string, Upstream> upstreams_;
  std::map<std::string, std::shared_ptr<Door>> doors_;  // by upstream; the main one's name is empty
  std::shared_ptr<const Routes> routes_;
};

}  // namespace penstock::proxy
