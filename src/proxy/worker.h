#pragma once

#include <list>
#include <random>
#include <thread>

#include "providers/judge.h"
#include "proxy/request.h"

namespace penstock::proxy {

class Connection;
class Exchange;

// One serving thread: its loop, its clients' connections and its connections to upstreams.
// Apart from the constructor, `start`, `stop` and `load`, all of it belongs to that thread.
class Worker {
 public:
  Worker(std::size_t index, telemetry::Log& log);
  ~Worker();

  void start();
  void stop();

  void adopt(int descriptor, std::shared_ptr<const Entrance> entrance);
  void remove(Connection& connection);
  // Serves what has begun, and calls back once no connection is left.
  void drain(std::function<void()> on_empty);
  // Answers or cuts every call that is left.
  void abandon();

  std::unique_ptr<Exchange> take_exchange();
  void give_back(std::unique_ptr<Exchange> exchange);
  net::Pool& pool_for(const net::Origin& origin);
  double jitter() { return std::uniform_real_distribution<double>()(random_); }
  double wall_time();
  // The request's path with any key or token in it masked.
  std::string_view loggable(const Request& request);

  const std::size_t index;
  telemetry::Log& log;
  net::Loop loop;
  std::shared_ptr<const Routes> routes;
  bool draining = false;
  std::atomic<std::size_t> load = 0;  // connections, those on their way here included

  // Scratch space, reused so that a call allocates nothing.
  providers::Judgement judgement;
  std::vector<std::uint64_t> pin_names;

 private:
  void check_drained();

  std::unordered_map<const net::Origin*, net::Pool> pools_;
  net::Pool* last_pool_ = nullptr;
  std::list<Connection> connections_;
  std::vector<std::unique_ptr<Exchange>> spare_exchanges_;
  std::function<void()> on_empty_;
  std::minstd_rand random_{std::random_device()()};
  std::string masked_path_;
  Seconds wall_offset_ = 0;
  Seconds wall_read_at_ = -pacing::never;
  std::thread thread_;
};

}  // namespace penstock::proxy
