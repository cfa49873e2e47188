#include "net/listener.h"

#include <fmt/format.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <utility>

namespace penstock::net {
namespace {

namespace asio = boost::asio;

int bind_tcp(asio::io_context& context, config::Address& address) {
  const asio::ip::tcp::endpoint endpoint(asio::ip::make_address(address.host), address.port);
  asio::ip::tcp::acceptor acceptor(context, endpoint);
  acceptor.native_non_blocking(true);
  tune_socket(acceptor.native_handle());  // accepted sockets inherit it
  address.port = acceptor.local_endpoint().port();
  return acceptor.release();
}

int bind_local(asio::io_context& context, const std::string& path) {
  using Local = asio::local::stream_protocol;
  // A socket file that nobody answers on is left over from a crash.
  boost::system::error_code error;
  Local::socket(context).connect(path, error);
  if (error == asio::error::connection_refused && std::filesystem::is_socket(path)) std::filesystem::remove(path);
  Local::acceptor acceptor(context, Local());
  ::fchmod(acceptor.native_handle(), S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP);
  acceptor.bind(path);
  acceptor.listen();
  acceptor.native_non_blocking(true);
  return acceptor.release();
}

}  // namespace

Bound::Bound(config::Address address) : address_(std::move(address)) {
  try {
    asio::io_context context;
    descriptor_ =
        address_.socket_path.empty() ? bind_tcp(context, address_) : bind_local(context, address_.socket_path);
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(fmt::format("cannot listen on {}: {}; choose another address with `listen`",
                                         address_.text(), error.code().message()));
  }
}

Bound::~Bound() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

int Bound::release() { return std::exchange(descriptor_, -1); }

Listener::Listener(Loop& loop, Bound& bound, std::function<void(int)> on_accept)
    : socket_path_(bound.address().socket_path),
      watch_(loop, bound.release(), *this),
      pause_(loop, [this] { on_input(); }),
      on_accept_(std::move(on_accept)) {}

Listener::~Listener() {
  if (!socket_path_.empty()) ::unlink(socket_path_.c_str());
}

void Listener::on_input() {
  constexpr int most_at_once = 256;
  constexpr Seconds pause_when_out_of_descriptors = 0.05;
  for (int taken = 0; taken < most_at_once; ++taken) {
    const int descriptor = ::accept4(watch_.descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor >= 0) {
      on_accept_(descriptor);
    } else if (errno != ECONNABORTED) {
      if (errno != EAGAIN) pause_.set_after(pause_when_out_of_descriptors);
      return;
    }
  }
  watch_.poke();
}

void tune_socket(int descriptor) {
  const int on = 1;
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_INQ, &on, sizeof on);
}

bool is_local_peer(int descriptor) {
  asio::ip::tcp::endpoint peer;
  auto size = static_cast<socklen_t>(peer.capacity());
  if (::getpeername(descriptor, peer.data(), &size) != 0) return false;
  return peer.data()->sa_family == AF_UNIX || http::is_loopback(peer.address().to_string());
}

std::size_t raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace penstock::net
