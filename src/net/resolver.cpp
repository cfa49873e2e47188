#include "net/resolver.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <cstring>
#include <utility>

namespace penstock::net {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;

constexpr Seconds fresh_for = 30;
constexpr Seconds retry_gap = 1;

template <typename AsioEndpoint>
Endpoint endpoint_of(const AsioEndpoint& from) {
  Endpoint endpoint;
  endpoint.size = static_cast<socklen_t>(from.size());
  std::memcpy(&endpoint.address, from.data(), from.size());
  return endpoint;
}

}  // namespace

bool Endpoint::operator==(const Endpoint& other) const {
  return size == other.size && std::memcmp(&address, &other.address, size) == 0;
}

struct Resolver::State : std::enable_shared_from_this<State> {
  State(Loop& its_loop, std::string its_host, std::uint16_t its_port)
      : loop(its_loop), host(std::move(its_host)), port(its_port) {}

  void fetch() {
    fetching = true;
    fetched_at = loop.now();
    auto resolver = std::make_shared<tcp::resolver>(loop.context());
    resolver->async_resolve(
        host, std::to_string(port), tcp::resolver::numeric_service,
        [self = shared_from_this(), resolver](const auto& error, const tcp::resolver::results_type& results) {
          self->fetching = false;
          self->stale_at = self->loop.refresh_clock() + (error ? retry_gap : fresh_for);
          if (!error) self->adopt(results);
          self->answer(error.message());
        });
  }

  void adopt(const tcp::resolver::results_type& results) {
    const std::vector<Endpoint> before = std::exchange(addresses, {});
    for (const auto& result : results) addresses.push_back(endpoint_of(result.endpoint()));
    if (!before.empty()) prefer(before.front());
  }

  void prefer(const Endpoint& endpoint) {
    const auto found = std::ranges::find(addresses, endpoint);
    if (found != addresses.end()) std::rotate(addresses.begin(), found, found + 1);
  }

  void answer(const std::string& error) {
    for (const auto& each : std::exchange(waiting, {})) {
      if (const auto callback = each.lock()) (*callback)(addresses, error);
    }
  }

  Loop& loop;
  std::string host;
  std::uint16_t port;
  std::vector<Endpoint> addresses;
  std::vector<std::weak_ptr<Callback>> waiting;
  Seconds stale_at = -never;
  Seconds fetched_at = -never;
  bool fetching = false;
};

Resolver::Resolver(Loop& loop, std::string host, std::uint16_t port)
    : state_(std::make_shared<State>(loop, std::move(host), port)) {
  boost::system::error_code not_literal;
  const auto literal = asio::ip::make_address(state_->host, not_literal);
  if (port != 0 && not_literal) return;
  state_->addresses = {port == 0 ? endpoint_of(asio::local::stream_protocol::endpoint(state_->host))
                                 : endpoint_of(tcp::endpoint(literal, port))};
  state_->stale_at = state_->fetched_at = never;
}

Resolver::~Resolver() = default;

void Resolver::resolve(const std::shared_ptr<Callback>& callback) {
  State& state = *state_;
  state.waiting.push_back(callback);
  if (!state.fetching && (state.addresses.empty() || state.loop.now() >= state.stale_at)) state.fetch();
  if (!state.addresses.empty() && state.waiting.size() == 1) state.loop.post([self = state_] { self->answer({}); });
}

void Resolver::prefer(const Endpoint& endpoint) { state_->prefer(endpoint); }
void Resolver::mistrust() { state_->stale_at = std::min(state_->stale_at, state_->fetched_at + retry_gap); }

}  // namespace penstock::net
