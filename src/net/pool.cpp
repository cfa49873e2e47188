#include "net/pool.h"

#include <algorithm>

namespace penstock::net {
namespace {

// Node, Apache and Uvicorn close after 5 s without always saying so.
constexpr Seconds usual_patience = 4;
constexpr Seconds least_patience = 0.02;
constexpr Seconds most_patience = 60;
constexpr Seconds lesson_lasts = 600;
// A close that came this lately would still be racing the request, so looking for it gains nothing.
constexpr Seconds trusted_for = 0.01;

bool is_quiet(Stream& stream) { return stream.read().empty() && stream.end() == Stream::End::none; }

}  // namespace

std::string Origin::proxy_authorization() const {
  if (!proxy || !proxy->user) return {};
  return "Proxy-Authorization: Basic " + http::base64_encode(*proxy->user + ':' + proxy->password) + "\r\n";
}

Pool::Pool(Loop& its_loop, const Origin& its_origin)
    : loop(its_loop),
      origin(its_origin),
      resolver(loop, origin.proxy ? origin.proxy->host : origin.host, origin.proxy ? origin.proxy->port : origin.port),
      patience_(usual_patience),
      timer_(loop, [this] { expire(); }) {}

std::unique_ptr<Stream> Pool::take(Stream::Handler& handler) {
  while (!idle_.empty()) {
    Idle idle = std::move(idle_.back());
    idle_.pop_back();
    const Seconds age = loop.now() - idle.since;
    if (age > patience_ || idle.stream->may_have_input() || (age > trusted_for && !idle.stream->is_silent())) continue;
    idle.stream->set_handler(handler);
    return std::move(idle.stream);
  }
  return nullptr;
}

void Pool::put_back(std::unique_ptr<Stream> stream, std::string_view keep_alive) {
  if (loop.now() > learned_at_ + lesson_lasts) {
    const std::size_t at = keep_alive.find("timeout=");
    std::string_view rest = at == std::string_view::npos ? std::string_view() : keep_alive.substr(at + 8);
    const auto stated = rest.empty() ? std::nullopt : http::parse_number(http::trim(http::take_until(rest, ',')));
    patience_ = stated ? std::clamp(std::max(*stated - 1, *stated / 2), least_patience, most_patience) : usual_patience;
  }
  stream->set_handler(*this);
  if (stream->may_have_input()) stream->poke();
  if (idle_.empty()) timer_.set_after(patience_);
  idle_.push_back({std::move(stream), loop.now()});
}

void Pool::on_readable(Stream& stream) {
  if (is_quiet(stream)) return;
  const auto found = std::ranges::find(idle_, &stream, [](const Idle& idle) { return idle.stream.get(); });
  // The oldest being closed looks like the server's own idle limit.
  if (found == idle_.begin() && loop.now() - found->since > least_patience) {
    patience_ = std::max(least_patience, std::min(patience_, (loop.now() - found->since) * 0.75));
    learned_at_ = loop.now();
  }
  idle_.erase(found);
}

void Pool::expire() {
  const auto young = std::ranges::find_if(idle_, [&](const Idle& idle) { return loop.now() - idle.since < patience_; });
  idle_.erase(idle_.begin(), young);
  if (!idle_.empty()) timer_.set(idle_.front().since + patience_ * 1.1);
}

}  // namespace penstock::net
