#pragma once

#include <list>

#include "net/stream.h"
#include "proxy/request.h"

namespace penstock::proxy {

class Exchange;
class Worker;

// One client's connection. It gives input to one exchange at a time, so pipelined requests are answered in order,
// and it closes in stages, so that a reset cannot destroy the last answer.
class Connection final : net::Stream::Handler {
 public:
  Connection(Worker& worker, int descriptor, std::shared_ptr<const Entrance> entrance);
  ~Connection();

  // The answer is incomplete. `by_reset`: only a reset can show that.
  void mark_cut(bool by_reset);
  // These may destroy the connection.
  void on_exchange_end(bool closing, bool request_was_read);
  void close_if_idle();
  void abandon();

  net::Stream stream;
  net::Timer timer;
  const std::shared_ptr<const Entrance> entrance;
  std::string trusted_host;
  std::list<Connection>::iterator place;

 private:
  enum class State : std::uint8_t { open, flushing, lingering, closed };

  void on_readable(net::Stream& stream) override;
  void on_drained(net::Stream& stream) override;
  void on_time();
  void read();
  void finish_closing();
  void close();

  Worker& worker_;
  std::unique_ptr<Exchange> exchange_;
  State state_ = State::open;
  bool reading_ = false;
  bool cut_ = false;
  bool must_linger_ = false;
};

}  // namespace penstock::proxy
