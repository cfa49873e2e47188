#include "proxy/attempt.h"

#include "http/writer.h"
#include "proxy/exchange.h"

namespace penstock::proxy {
namespace {

using Kind = http::Parser::Kind;

// One fast transfer must not keep the loop from the others.
constexpr int most_steps_at_once = 8;
constexpr std::size_t worth_copying = 8192;

Attempt::Failure failure_of(net::Dial::Outcome& outcome) {
  using enum net::Dial::Failure;
  switch (outcome.failure) {
    case dns: return {502, "dns_error", "its name was not found: " + outcome.why};
    case timeout: return {504, "connection_timeout", outcome.why};
    case tls: return {502, "tls_protocol_error", "TLS failed: " + outcome.why};
    case certificate:
      return {502, "tls_certificate_error", outcome.why + "; for a private authority, set `ca_file`", true};
    default: return {502, "connection_refused", "cannot connect: " + outcome.why};
  }
}

}  // namespace

void Attempt::start(net::Pool& pool, const Routes& routes, const Request& request, const Target& target,
                    bool body_complete) {
  pool_ = &pool;
  routes_ = &routes;
  request_ = &request;
  target_ = &target;
  body_complete_ = body_complete;
  body_sent_ = 0;
  round_trip_ = 0;
  step_ = Step::head;
  request_sent_ = touched_provider_ = false;
  parser_.start(request.is_head ? Kind::response_to_head : Kind::response, head_);
  stream_ = pool.take(*this);
  reused_ = stream_ != nullptr;
  if (reused_) return send_head();
  dial_ = std::make_unique<net::Dial>(pool, request.route->settings->timeouts.connect,
                                      [this](net::Dial::Outcome outcome) { on_dialled(std::move(outcome)); });
}

void Attempt::on_dialled(net::Dial::Outcome outcome) {
  dial_.reset();
  if (!outcome.stream) return fail(failure_of(outcome));
  stream_ = std::move(outcome.stream);
  stream_->set_handler(*this);
  stream_->offer_again();
  round_trip_ = outcome.round_trip;
  send_head();
}

void Attempt::send_head() {
  const http::Head& head = request_->head;
  http::Buffer& out = loop_.output;
  write_signed_head(out, *routes_, *request_, *target_);
  chunked_ = head.chunked && !body_complete_;
  if (chunked_) {
    out.append("Transfer-Encoding: chunked\r\n");
  } else if (head.chunked || head.content_length) {
    http::write_field(out, "Content-Length", body_complete_ ? spool_.size() : head.content_length.value_or(0));
  }
  out.append("\r\n");
  sent_before_ = stream_->bytes_sent();
  send_body({});
}

void Attempt::on_more_body(std::string_view piece, bool complete) {
  body_complete_ = complete;
  if (stream_) send_body(piece);
}

// Whatever is in the loop's output goes first, in the same write.
void Attempt::send_body(std::string_view fresh) {
  http::Buffer& out = loop_.output;
  for (int steps = 0; !request_sent_ && !stream_->write_failed() && (!stream_->congested() || !out.empty()); ++steps) {
    if (steps == most_steps_at_once) return stream_->poke();
    const std::uint64_t unsent = spool_.size() - body_sent_;
    std::string_view piece = unsent == 0              ? std::string_view()
                             : unsent == fresh.size() ? fresh
                                                      : spool_.read(body_sent_);
    body_sent_ += piece.size();
    const bool is_last = body_complete_ && body_sent_ == spool_.size();
    const bool caught_up = piece.empty() || body_sent_ == spool_.size();
    if (chunked_ || piece.size() <= worth_copying) http::write_piece(out, std::exchange(piece, {}), chunked_);
    if (chunked_ && is_last) out.append(http::last_chunk);
    stream_->write(out.view(), piece);
    out.clear();
    touched_provider_ = stream_->bytes_sent() != sent_before_ || stream_->congested();
    request_sent_ = is_last;
    if (!is_last || stream_->congested()) exchange_.on_sending();
    if (is_last && !stream_->congested() && touched_provider_) exchange_.on_sent(round_trip_);
    if (caught_up) break;
  }
  out.clear();
}

void Attempt::on_drained(net::Stream& /*stream*/) {
  if (step_ == Step::tunnel) return exchange_.on_tunnel_drained();
  if (request_sent_) return exchange_.on_sent(round_trip_);
  send_body({});
}

void Attempt::stop() {
  dial_.reset();
  stream_.reset();
}

void Attempt::resume_reading() {
  if (stream_) stream_->offer_again();
}

void Attempt::on_readable(net::Stream& stream) {
  if (!request_sent_ && body_sent_ < spool_.size()) send_body({});
  for (int steps = 0; !exchange_.client_congested(); ++steps) {
    if (steps == most_steps_at_once) return stream.poke();
    std::string_view input = stream.read();
    if (input.empty()) {
      if (stream.end() != net::Stream::End::none) on_closed();
      return;
    }
    if (!take(input)) return;
    stream.unread(input);
    exchange_.on_pause();
  }
}

bool Attempt::take_head(std::string_view& input) {
  while (step_ == Step::head && !input.empty() && parser_.read_head(input)) {
    const bool switches = head_.status == 101;
    if (head_.status < 100 || head_.status > telemetry::Counters::most_status ||
        (switches && !(request_->is_websocket && http::iequals(head_.get(http::Field::upgrade), "websocket")))) {
      fail({502, "http_protocol_error", "its answer has a status that makes no sense here"});
      return false;
    }
    if (head_.status < 200 && !switches) {
      exchange_.on_interim(head_);
      parser_.start(request_->is_head ? Kind::response_to_head : Kind::response, head_);
      continue;
    }
    step_ = switches ? Step::tunnel : Step::body;
    persistent_ = head_.keep_alive && !parser_.ends_with_connection();
    keep_alive_ = head_.get(http::Field::keep_alive);
    if (!exchange_.on_head(head_, parser_.done() && !switches)) return false;
  }
  return true;
}

bool Attempt::take(std::string_view& input) {
  if (!take_head(input)) return false;
  if (step_ == Step::tunnel) return input.empty() || exchange_.on_piece(std::exchange(input, {}));
  while (step_ == Step::body && !parser_.done()) {
    const std::string_view piece = parser_.read_body(input);
    if (piece.empty()) break;
    if (!exchange_.on_piece(piece)) return false;
  }
  if (parser_.fault()) {
    fail({502, "http_protocol_error", "its answer is unusable: " + std::string(parser_.fault().why)});
    return false;
  }
  if (step_ == Step::head || !parser_.done()) return true;
  complete(persistent_ && input.empty() && request_sent_ && !stream_->congested() && !stream_->write_failed());
  return false;
}

void Attempt::on_closed() {
  const bool clean = stream_->end() == net::Stream::End::clean;
  if (step_ == Step::tunnel || (step_ == Step::body && clean && parser_.read_eof())) return complete(false);
  const std::string cause = stream_->error().empty() ? "" : " (" + stream_->error() + ")";
  if (step_ == Step::body) return fail({502, "http_response_incomplete", "its answer was cut short" + cause});
  fail({502, "connection_terminated", "it closed the connection without an answer" + cause});
}

void Attempt::complete(bool reusable) {
  if (reusable && stream_->end() == net::Stream::End::none) {
    stream_->unread({});
    pool_->put_back(std::move(stream_), keep_alive_);
  }
  stop();
  exchange_.on_end();
}

void Attempt::fail(Failure failure) {
  stop();
  exchange_.on_failure(std::move(failure));
}

}  // namespace penstock::proxy
