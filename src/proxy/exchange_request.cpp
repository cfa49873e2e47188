#include <fmt/format.h>

#include "http/writer.h"
#include "proxy/connection.h"
#include "proxy/exchange.h"
#include "proxy/follow_ups.h"
#include "proxy/worker.h"

namespace penstock::proxy {
namespace {

using http::Field;

// A shorter body is awaited whole, so that a slow client holds no key while it dawdles.
constexpr std::uint64_t most_awaited_bytes = 16 * 1024;

}  // namespace

Exchange::Exchange(Worker& worker)
    : worker_(worker),
      loop_(worker.loop),
      ticket_(std::make_shared<Ticket>()),
      attempt_(*this, loop_, spool_),
      relay_(loop_.output) {
  ticket_->loop = &loop_;
  ticket_->on_decided = [this] { on_decided(); };
}

Exchange::~Exchange() { release_permit(); }

void Exchange::start(Connection& connection) {
  connection_ = &connection;
  routes_ = worker_.routes;
  call_ = {};
  call_.began = loop_.now();
  request_.route = nullptr;
  request_.client = nullptr;
  request_.path = {};
  request_.is_head = request_.is_websocket = false;
  request_.is_secure = connection.stream.tls() != nullptr;
  request_.description.clear();
  parser_.start(http::Parser::Kind::request, request_.head);
}

bool Exchange::wants_input() const {
  if (call_.phase == Phase::relaying && relay_.is_tunnel()) return !attempt_.congested();
  // Input goes on being read after the request, since that is how a client is seen to leave.
  return !call_.body_complete || connection_->stream.unread_size() < http::most_head_bytes;
}

void Exchange::on_input(std::string_view& input) {
  if (call_.phase == Phase::head && !take_head(input)) return;
  if (!call_.body_complete) return take_body(input);
  if (call_.phase == Phase::relaying && relay_.is_tunnel()) {
    connection_->timer.set_after(settings().timeouts.idle);
    attempt_.send_through_tunnel(std::exchange(input, {}));
  }
}

bool Exchange::take_head(std::string_view& input) {
  if (!parser_.read_head(input)) {
    if (parser_.fault()) {
      answer(bad_request(parser_.fault().status, fmt::format("the request is refused: {}.", parser_.fault().why)));
    } else {
      connection_->timer.set(call_.began + routes_->settings->client_head_timeout);
    }
    return false;
  }
  const http::Head& head = request_.head;
  request_.is_head = head.method() == "HEAD";
  request_.is_http11 = head.is_http11;
  call_.closing = !head.keep_alive || !head.is_http11;
  call_.body_complete = parser_.done();
  if (answer_options()) return false;
  if (const auto problem = admit(*routes_, *connection_->entrance, connection_->trusted_host, request_)) {
    // A short body that is already here is skipped, so that the connection can go on.
    while (!parser_.done() && !parser_.read_body(input).empty()) {
    }
    call_.body_complete = parser_.done();
    answer(*problem);
    return false;
  }
  call_.body_complete = false;
  call_.phase = Phase::body;
  prepare_body();
  return true;
}

// These are addressed to the proxy itself.
bool Exchange::answer_options() {
  const http::Head& head = request_.head;
  if (head.method() != "OPTIONS" || (head.target() != "*" && http::parse_number(head.get(Field::max_forwards)) != 0.0))
    return false;
  loop_.output.append("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n");
  write_date(loop_.output);
  stamp().write(loop_.output);
  conclude(200, "proxy");
  return true;
}

void Exchange::prepare_body() {
  const http::Head& head = request_.head;
  spool_.start(routes_->settings->body, head.content_length);
  if (parser_.done()) return;
  // The proxy must have the body to send it again, so it asks for it without asking the provider.
  if (head.has(Field::expect) && head.is_http11) connection_->stream.write("HTTP/1.1 100 Continue\r\n\r\n");
  const Route& route = *request_.route;
  if (route.has_keys && !route.dialect().drop_form.empty() && !head.has(Field::content_encoding) &&
      http::istarts_with(head.get(Field::content_type), "application/x-www-form-urlencoded"))
    form_filter_ = std::make_unique<http::FormFilter>(route.dialect().drop_form);
  call_.reads_body = route.reads_body;
  if (!call_.reads_body) return;
  if (!reader_) reader_ = std::make_unique<providers::RequestReader>();
  reader_->start(route.dialect(), head, route.reads_model);
}

void Exchange::take_body(std::string_view& input) {
  do {
    std::string_view piece = parser_.done() ? std::string_view() : parser_.read_body(input);
    if (parser_.fault())
      return answer(bad_request(400, fmt::format("the request is refused: {}.", parser_.fault().why)));
    if (piece.empty() && !parser_.done()) break;
    if (form_filter_) piece = form_filter_->pass(piece, parser_.done());
    if (const auto problem = spool_.append(piece)) return answer(*problem);
    call_.body_complete = parser_.done();
    if (call_.reads_body) reader_->feed(piece);
    if (attempt_.active()) attempt_.on_more_body(piece, call_.body_complete);
  } while (!call_.body_complete);

  if (call_.phase != Phase::body) return;
  if (call_.reads_body && reader_->too_deep())
    return answer(bad_request(400, "the body's JSON is nested more than 512 levels deep."));
  if (!ready_to_queue()) return connection_->timer.set_after(settings().timeouts.idle);
  if (connection_->stream.has_left()) return on_client_gone();
  describe();
  find_owner();
}

bool Exchange::ready_to_queue() const {
  if (call_.body_complete) return true;
  // A filtered form's length is known only at its end.
  if (form_filter_ || (call_.reads_body && !reader_->finished())) return false;
  return request_.head.chunked ? spool_.size() > 0 : request_.head.content_length > most_awaited_bytes;
}

void Exchange::describe() {
  const Route& route = *request_.route;
  providers::Description& description = request_.description;
  if (route.reads_model) providers::describe_model(route.dialect(), request_.path, description);
  if (route.reads_resource)
    providers::describe_resource(route.dialect(), request_.head.method(), request_.path, description);
  if (std::exchange(call_.reads_body, false)) reader_->describe(description);
  if (request_.cost) description.cost = {*request_.cost, *request_.cost};

  pacing::Call::Request& ask = ticket_->request;
  ask = {request_.head.method(),
         request_.path,
         route.reads_model ? std::string_view(description.model) : std::string_view(),
         description.resource,
         description.cost,
         request_.priority};
  if (request_.client != nullptr) {
    ask.client = pacing::hash_of(request_.client->name);
    ask.weight = request_.client->weight;
  }
}

// Queues the call, once it is known whose account it concerns.
void Exchange::find_owner() {
  constexpr Seconds longest_inquiry = 0.25;
  constexpr Seconds inquiry_step = 0.002;
  const Route& route = *request_.route;
  pacing::Call::Request& ask = ticket_->request;
  bool is_asking = call_.phase == Phase::inquiring && loop_.now() < call_.since + longest_inquiry &&
                   !upstream().has_answers(call_.since);
  if (route.has_accounts && upstream().has_pins()) {
    list_pin_names(request_, worker_.pin_names);
    ask.pin = upstream().owner_of(worker_.pin_names);
  }
  if (route.has_accounts && upstream().is_shared() && ask.pin == 0 && call_.phase == Phase::body) {
    list_likely_ids(request_, worker_.pin_names);
    is_asking = upstream().ask_about(call_.since = loop_.now(), worker_.pin_names);
  }
  if (is_asking && ask.pin == 0) {
    call_.phase = Phase::inquiring;
    return connection_->timer.set_after(inquiry_step);
  }
  request_.is_bound = ask.pin != 0;
  if (request_.session != 0 && route.has_keys) {
    // What a call names exists in one account only, so that outranks its session.
    const std::uint64_t key = upstream().key_for_session(loop_.now(), request_.session, ask.pin);
    if (key != 0) ask.pin = key;
  }
  queue();
}

void Exchange::on_client_drained() {
  if (call_.phase == Phase::relaying) connection_->timer.set_after(settings().timeouts.idle);
  attempt_.resume_reading();
}

void Exchange::on_client_gone() {
  call_.closing = true;
  if (call_.phase == Phase::queued || call_.phase == Phase::pausing) note_wait();
  if (call_.phase == Phase::relaying) return cut("client");
  conclude(499, "client");
}

void Exchange::on_time() {
  switch (call_.phase) {
    case Phase::head:
    case Phase::body: return answer(bad_request(408, "the request took too long to arrive."));
    case Phase::inquiring: return find_owner();
    case Phase::queued: return;
    case Phase::pausing: note_wait(); return queue();
    case Phase::sending:
      if (!call_.body_complete && !attempt_.congested())
        return answer(bad_request(408, "the request took too long to arrive."));
      [[fallthrough]];
    case Phase::holding:
    case Phase::relaying: break;
  }
  if (call_.phase == Phase::relaying && client_congested()) return cut("client");
  attempt_.stop();
  on_failure({504, "http_response_timeout", "it was silent for too long"});
}

void Exchange::abandon() {
  const bool may_have_run = call_.has_permit && attempt_.touched_provider();
  answer({503, "destination_unavailable",
          may_have_run ? "the proxy stopped while the provider had this call."
                       : "the proxy is stopping, and did not send this call.",
          may_have_run ? std::nullopt : std::optional<Seconds>(1), !may_have_run || request_.is_repeatable});
}

}  // namespace penstock::proxy
