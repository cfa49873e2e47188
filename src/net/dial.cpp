#include "net/dial.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <system_error>

#include "net/listener.h"

namespace penstock::net {
namespace {

// A slow answer sends nothing for minutes, and gateways forget connections that are silent that long.
void keep_alive(int descriptor) {
  const int on = 1;
  const int seconds = 30;
  ::setsockopt(descriptor, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  ::setsockopt(descriptor, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);
}

}  // namespace

Dial::Dial(Pool& pool, Seconds timeout, std::function<void(Outcome)> on_done)
    : pool_(pool),
      on_done_(std::move(on_done)),
      deadline_(pool.loop.now() + timeout),
      timer_(pool.loop, [this] { on_time(); }) {
  timer_.set(deadline_);
  on_resolved_ =
      std::make_shared<Resolver::Callback>([this](const std::vector<Endpoint>& addresses, const std::string& error) {
        if (addresses.empty()) return finish(Failure::dns, error);
        addresses_ = addresses;
        try_next_address();
      });
  pool.resolver.resolve(on_resolved_);
}

void Dial::try_next_address() {
  step_ = Step::connecting;
  outcome_.stream.reset();
  while (next_ < addresses_.size()) {
    const Endpoint& endpoint = addresses_[next_++];
    const int descriptor = ::socket(endpoint.address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    began_ = pool_.loop.refresh_clock();
    if (descriptor >= 0 &&
        (::connect(descriptor, reinterpret_cast<const sockaddr*>(&endpoint.address), endpoint.size) == 0 ||
         errno == EINPROGRESS)) {
      tune_socket(descriptor);
      keep_alive(descriptor);
      outcome_.stream = std::make_unique<Stream>(pool_.loop, descriptor, static_cast<Stream::Handler&>(*this));
      outcome_.stream->await_connection();
      // An address that swallows packets must leave time for the others.
      return timer_.set(next_ == addresses_.size() ? deadline_ : began_ + (deadline_ - began_) / 4);
    }
    outcome_.why = std::system_category().message(errno);
    if (descriptor >= 0) ::close(descriptor);
  }
  pool_.resolver.mistrust();
  finish(Failure::refused, outcome_.why);
}

void Dial::on_time() {
  if (step_ == Step::connecting && next_ < addresses_.size()) return try_next_address();
  pool_.resolver.mistrust();
  finish(Failure::timeout, step_ == Step::resolving ? "looking up its name took too long" : "connecting took too long");
}

void Dial::on_drained(Stream& stream) {
  if (step_ != Step::connecting) return;
  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(stream.descriptor(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) {
    outcome_.why = std::system_category().message(error);
    return try_next_address();
  }
  // The reactor can pass on an event that was meant for the descriptor's last owner.
  sockaddr_storage peer{};
  size = sizeof peer;
  if (::getpeername(stream.descriptor(), reinterpret_cast<sockaddr*>(&peer), &size) != 0)
    return stream.await_connection();

  outcome_.round_trip = pool_.loop.now() - began_;
  pool_.resolver.prefer(addresses_[next_ - 1]);
  timer_.set(deadline_);
  const Origin& origin = pool_.origin;
  if (!origin.proxy || !origin.tls) return secure();
  step_ = Step::tunnelling;
  const std::string authority = config::Address{origin.host, origin.port}.text();
  parser_.start(http::Parser::Kind::response_to_head, head_);
  stream.write(fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n", authority, origin.proxy_authorization()));
}

void Dial::on_readable(Stream& stream) {
  if (step_ == Step::tunnelling) return read_tunnel_answer();
  if (step_ != Step::shaking_hands) return;
  if (stream.shake_hands()) return finish(Failure::none);
  if (stream.end() != Stream::End::none)
    finish(stream.error().starts_with("certificate") ? Failure::certificate : Failure::tls, stream.error());
}

void Dial::read_tunnel_answer() {
  Stream& stream = *outcome_.stream;
  for (std::string_view input = stream.read(); !input.empty() && !parser_.fault(); input = stream.read()) {
    const bool complete = parser_.read_head(input);
    stream.unread(complete ? std::string_view() : input);
    if (complete)
      return head_.status / 100 == 2
                 ? secure()
                 : finish(Failure::refused, fmt::format("the outbound proxy answered {}", head_.status));
  }
  if (parser_.fault() || stream.end() != Stream::End::none)
    finish(Failure::refused, "the outbound proxy gave no valid answer");
}

void Dial::secure() {
  if (!pool_.origin.tls) return finish(Failure::none);
  step_ = Step::shaking_hands;
  outcome_.stream->start_tls(pool_.origin.tls->session());
  on_readable(*outcome_.stream);
}

void Dial::finish(Failure failure, std::string why) {
  timer_.cancel();
  on_resolved_.reset();
  Outcome outcome{failure == Failure::none ? std::move(outcome_.stream) : nullptr, outcome_.round_trip, failure,
                  std::move(why)};
  outcome_.stream.reset();
  const auto on_done = std::move(on_done_);
  on_done(std::move(outcome));
}

}  // namespace penstock::net
