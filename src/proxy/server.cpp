#include "proxy/server.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <latch>

#include "http/parser.h"

namespace penstock::proxy {
namespace {

using Level = telemetry::Log::Level;

// The CPUs that the process may use: its affinity, and its container's quota.
std::size_t default_threads() {
  cpu_set_t allowed;
  double cpus = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  double quota = 0;
  double period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period) cpus = std::min(cpus, std::ceil(quota / period));
  return static_cast<std::size_t>(std::clamp(cpus, 1.0, 4.0));
}

void turn_away(int descriptor, bool speaks_plainly) {
  http::Buffer out;
  const std::string body = write_problem(
      out, {503, "connection_limit_reached", "too many connections are open; see `connections.max`.", 1}, nullptr);
  out.add("Connection: close\r\n\r\n", body);
  if (speaks_plainly) ::send(descriptor, out.data(), out.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  ::shutdown(descriptor, SHUT_WR);
  ::recv(descriptor, nullptr, http::most_head_bytes, MSG_DONTWAIT | MSG_TRUNC);
  ::close(descriptor);
}

}  // namespace

// A listener. It is bound on the control thread and accepts on the first worker's.
struct Server::Door {
  config::Address asked;
  config::Address bound;
  std::unique_ptr<net::Bound> socket;
  std::unique_ptr<net::Listener> listener;
  std::shared_ptr<const Entrance> entrance;
};

Server::Server(const std::shared_ptr<const config::Settings>& settings, telemetry::Log& log)
    : log_(log), store_(settings->store), descriptor_limit_(net::raise_descriptor_limit()) {
  const std::size_t threads = settings->threads != 0 ? settings->threads : default_threads();
  for (std::size_t index = 0; index < threads; ++index) workers_.push_back(std::make_unique<Worker>(index, log));
  reload(settings);
  for (const auto& worker : workers_) worker->start();
}

Server::~Server() {
  if (store_) leave_store();
  for (const auto& worker : workers_) worker->stop();
  std::vector<state::Saver::Source*> sources;
  for (auto& [name, upstream] : upstreams_) sources.push_back(&upstream);
  if (saver_) saver_->close(sources);
  for (const auto& [name, door] : doors_) door->listener.reset();
}

void Server::leave_store() {
  std::latch left(std::ssize(upstreams_));
  workers_.front()->loop.post([&] {
    for (auto& [name, upstream] : upstreams_) upstream.leave_store([&] { left.count_down(); });
  });
  left.wait();
}

void Server::open_state(const std::string& path) {
  if (path.empty()) return;
  auto file = std::make_unique<state::StateFile>(path);
  stored_ = file->load(net::wall_clock());
  crashed_ = file->crashed();
  if (crashed_)
    log_.write(Level::warning, "the last run did not stop cleanly, so what it had reserved counts as spent");
  saver_ = std::make_unique<state::Saver>(std::move(file), [this](const std::string& failure) {
    log_.write(
        failure.empty() ? Level::info : Level::error,
        failure.empty() ? "usage is being saved again" : "usage cannot be saved, so calls that need it are refused",
        {{"why", failure}});
  });
}

Upstream& Server::upstream_for(const std::string& name, pacing::Policy policy) {
  const auto [entry, is_new] =
      upstreams_.try_emplace(name, name, workers_.front()->loop, workers_.size(), saver_.get(), store_, log_);
  entry->second.configure(std::move(policy));
  if (is_new) entry->second.restore(std::exchange(stored_[name], {}), crashed_ && !routes_);
  return entry->second;
}

void Server::reload(const std::shared_ptr<const config::Settings>& settings) {
  // All that can fail comes first.
  RouteBuilder::Plan plan = builder_.plan(settings);
  std::map<std::string, std::shared_ptr<Door>> doors;
  const auto keep_or_open = [&](const std::string& name, const config::Address& address) {
    auto known = doors_.find(name);
    if (known == doors_.end() || known->second->asked != address) {
      known = std::ranges::find_if(doors_, [&](const auto& entry) { return entry.second->bound == address; });
    }
    if (known != doors_.end()) return void(doors[name] = known->second);
    auto socket = std::make_unique<net::Bound>(address);
    doors[name] = std::make_shared<Door>(Door{address, socket->address(), std::move(socket)});
  };
  keep_or_open("", settings->listen);
  for (const auto& upstream : settings->upstreams) {
    if (upstream->listen) keep_or_open(upstream->name, *upstream->listen);
  }
  if (!routes_) open_state(settings->state);

  for (std::size_t index = 0; index < plan.policies.size(); ++index) {
    Route& route = plan.routes->all[index];
    route.upstream = &upstream_for(route.settings->name, std::move(plan.policies[index]));
  }
  routes_ = plan.routes;
  for (const auto& worker : workers_) {
    // Each thread counts its references in a block of its own, so that they do not fight over one.
    const std::shared_ptr<const Routes> own(std::make_shared<std::shared_ptr<const Routes>>(routes_), routes_.get());
    worker->loop.post([&serving = *worker, own] { serving.routes = own; });
  }
  for (const auto& [name, door] : std::exchange(doors_, doors)) {
    if (std::ranges::none_of(doors, [&kept = door](const auto& entry) { return entry.second == kept; }))
      close_door(door);
  }
  for (const auto& [name, door] : doors_) {
    workers_.front()->loop.post(
        [this, door = door, entrance = std::make_shared<const Entrance>(Entrance{door->bound, name})] {
          door->entrance = entrance;
          if (door->listener) return;
          door->listener = std::make_unique<net::Listener>(
              workers_.front()->loop, *door->socket,
              [this, &open = *door](int descriptor) { on_accept(descriptor, open.entrance); });
        });
  }
}

void Server::close_door(std::shared_ptr<Door> door) {
  workers_.front()->loop.post([door = std::move(door)] {
    door->listener->on_input();
    door->listener.reset();
  });
}

std::size_t Server::connections() const {
  std::size_t total = 0;
  for (const auto& worker : workers_) total += worker->load;
  return total;
}

void Server::on_accept(int descriptor, const std::shared_ptr<const Entrance>& entrance) {
  Worker& first = *workers_.front();
  // Calls in flight need a descriptor each too, and the files need a few.
  const std::size_t room = descriptor_limit_ - std::min<std::size_t>(descriptor_limit_ / 2 + 16, 8192);
  if (connections() >= std::min(first.routes->settings->max_connections, room))
    return turn_away(descriptor, !first.routes->tls);
  Worker& idlest = **std::ranges::min_element(workers_, {}, [](const auto& worker) { return worker->load.load(); });
  ++idlest.load;
  if (&idlest == &first) return first.adopt(descriptor, entrance);
  idlest.loop.post([&idlest, descriptor, entrance] { idlest.adopt(descriptor, entrance); });
}

void Server::drain(net::Loop& control, std::function<void()> on_drained) {
  for (const auto& [name, door] : doors_) close_door(door);
  auto left = std::make_shared<std::size_t>(workers_.size());
  const auto on_empty = [&control, left, on_drained = std::move(on_drained)] {
    control.post([left, on_drained] {
      if (--*left == 0) on_drained();
    });
  };
  // By way of the first worker, so that each has had the last connections accepted for it.
  workers_.front()->loop.post([this, on_empty] {
    for (const auto& worker : workers_) worker->loop.post([&serving = *worker, on_empty] { serving.drain(on_empty); });
  });
}

void Server::abandon() {
  for (const auto& worker : workers_) worker->loop.post([&serving = *worker] { serving.abandon(); });
}

const config::Address& Server::address() const { return doors_.at("")->bound; }

std::string Server::base_url(const Route& route) const {
  const config::Upstream& upstream = *route.settings;
  config::Address address = doors_.at(upstream.listen ? upstream.name : "")->bound;
  if (address.host == "0.0.0.0" || address.host == "::") address.host = "127.0.0.1";
  const std::string path =
      (upstream.listen ? "" : '/' + upstream.name) +
      (upstream.url.path.ends_with(upstream.base_path) && upstream.base_path != "/" ? "" : upstream.base_path);
  if (!address.socket_path.empty()) return fmt::format("http://localhost{} through {}", path, address.text());
  return fmt::format("{}://{}{}", routes_->tls ? "https" : "http", address.text(), path);
}

}  // namespace penstock::proxy
