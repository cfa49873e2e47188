#include "proxy/connection.h"

#include "proxy/exchange.h"
#include "proxy/worker.h"

namespace penstock::proxy {
namespace {

constexpr int most_reads_at_once = 8;
constexpr Seconds longest_linger = 10;

// While draining, a request that was already on its way is still served.
constexpr Seconds last_chance = 0.25;

}  // namespace

Connection::Connection(Worker& worker, int descriptor, std::shared_ptr<const Entrance> its_entrance)
    : stream(worker.loop, descriptor, *this),
      timer(worker.loop, [this] { on_time(); }),
      entrance(std::move(its_entrance)),
      worker_(worker) {
  if (worker.routes->tls && entrance->address.socket_path.empty()) stream.start_tls(worker.routes->tls->session());
  timer.set_after(worker.routes->settings->client_head_timeout);
}

// With bytes unsent, a clean close could pass for the end of the answer.
Connection::~Connection() {
  if (stream.congested()) stream.reset_on_close();
}

void Connection::on_readable(net::Stream& /*stream*/) {
  reading_ = true;
  read();
  reading_ = false;
  if (state_ == State::closed) close();
}

void Connection::read() {
  for (int reads = 0; state_ != State::closed; ++reads) {
    if (reads == most_reads_at_once) return stream.poke();
    const bool paused = state_ == State::open && (exchange_ ? !exchange_->wants_input() : stream.congested());
    std::string_view input = paused || stream.write_failed() ? std::string_view() : stream.read();
    if (input.empty()) {
      if (stream.end() == net::Stream::End::none && !stream.write_failed()) return;
      if (exchange_) exchange_->on_client_gone();
      if (!stream.congested() || stream.write_failed() || cut_) state_ = State::closed;
      return;
    }
    while (!exchange_ && input.starts_with("\r\n")) input.remove_prefix(2);  // some clients end a body with one
    if (state_ == State::open && !input.empty()) {
      if (!exchange_) (exchange_ = worker_.take_exchange())->start(*this);
      exchange_->on_input(input);
    }
    stream.unread(state_ == State::open ? input : std::string_view());
    if (state_ == State::open && !exchange_) stream.offer_again();
  }
}

void Connection::on_drained(net::Stream& /*stream*/) {
  if (exchange_) return exchange_->on_client_drained();
  if (state_ == State::flushing) return finish_closing();
  stream.offer_again();
}

void Connection::on_time() {
  if (exchange_) return exchange_->on_time();
  if (state_ == State::open && !stream.congested()) stream.say_goodbye();
  close();
}

void Connection::mark_cut(bool by_reset) {
  cut_ = true;
  if (by_reset) stream.reset_on_close();
  must_linger_ = !by_reset;
}

void Connection::on_exchange_end(bool closing, bool request_was_read) {
  worker_.give_back(std::move(exchange_));
  if (!closing && !worker_.draining) {
    timer.set_after(worker_.routes->settings->client_idle_timeout);
    if (!reading_) stream.offer_again();
    return;
  }
  if (!cut_) {
    must_linger_ = !request_was_read || stream.unread_size() > 0 || stream.may_have_input() || reading_;
    stream.say_goodbye();
  }
  state_ = State::flushing;
  timer.set_after(worker_.routes->settings->client_idle_timeout);
  if (!stream.congested()) finish_closing();
}

void Connection::finish_closing() {
  if (!must_linger_ || stream.end() != net::Stream::End::none) return close();
  state_ = State::lingering;
  stream.end_writing();
  timer.set_after(worker_.draining ? last_chance : longest_linger);
  stream.poke();
}

void Connection::close_if_idle() {
  if (!exchange_ && !stream.congested()) timer.set_after(last_chance);
}

void Connection::abandon() {
  if (exchange_) exchange_->abandon();
}

void Connection::close() {
  state_ = State::closed;
  if (!reading_) worker_.remove(*this);
}

}  // namespace penstock::proxy
