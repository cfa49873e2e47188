#include "proxy/worker.h"

#include <pthread.h>

#include "proxy/connection.h"
#include "proxy/exchange.h"

namespace penstock::proxy {

Worker::Worker(std::size_t its_index, telemetry::Log& its_log) : index(its_index), log(its_log) {}

Worker::~Worker() { stop(); }

void Worker::start() {
  thread_ = std::thread([this] {
    ::pthread_setname_np(::pthread_self(), "serve");
    loop.run();
    connections_.clear();
    spare_exchanges_.clear();
  });
}

void Worker::stop() {
  if (!thread_.joinable()) return;
  loop.stop();
  thread_.join();
}

void Worker::adopt(int descriptor, std::shared_ptr<const Entrance> entrance) {
  Connection& connection = connections_.emplace_front(*this, descriptor, std::move(entrance));
  connection.place = connections_.begin();
  if (draining) connection.close_if_idle();
}

void Worker::remove(Connection& connection) {
  connections_.erase(connection.place);
  --load;
  check_drained();
}

void Worker::drain(std::function<void()> on_empty) {
  draining = true;
  on_empty_ = std::move(on_empty);
  for (Connection& connection : connections_) connection.close_if_idle();
  check_drained();
}

void Worker::check_drained() {
  if (on_empty_ && connections_.empty()) std::exchange(on_empty_, {})();
}

void Worker::abandon() {
  for (auto next = connections_.begin(); next != connections_.end();) (next++)->abandon();
}

std::unique_ptr<Exchange> Worker::take_exchange() {
  if (spare_exchanges_.empty()) return std::make_unique<Exchange>(*this);
  auto exchange = std::move(spare_exchanges_.back());
  spare_exchanges_.pop_back();
  return exchange;
}

// The exchange is still running, so an older one is destroyed in its place.
void Worker::give_back(std::unique_ptr<Exchange> exchange) {
  constexpr std::size_t most_spare = 256;
  if (spare_exchanges_.size() == most_spare) spare_exchanges_.pop_back();
  spare_exchanges_.push_back(std::move(exchange));
}

net::Pool& Worker::pool_for(const net::Origin& origin) {
  if (last_pool_ == nullptr || &last_pool_->origin != &origin)
    last_pool_ = &pools_.try_emplace(&origin, loop, origin).first->second;
  return *last_pool_;
}

double Worker::wall_time() {
  if (constexpr Seconds trusted_for = 0.05; loop.now() - wall_read_at_ > trusted_for) {
    wall_read_at_ = loop.now();
    wall_offset_ = net::wall_clock() - net::monotonic_clock();
  }
  return loop.now() + wall_offset_;
}

std::string_view Worker::loggable(const Request& request) {
  masked_path_.clear();
  for (std::string_view rest = request.path; !rest.empty();) {
    const bool is_last = rest.find('/') == std::string_view::npos;
    const std::string_view segment = http::take_until(rest, '/');
    masked_path_.append(routes->secrets.contains(token_hash(segment)) ? "***" : segment).append(is_last ? "" : "/");
  }
  return masked_path_;
}

}  // namespace penstock::proxy
