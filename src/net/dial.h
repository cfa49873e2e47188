#pragma once

#include "http/parser.h"
#include "net/pool.h"

namespace penstock::net {

// Makes one connection: finds the addresses, tries them in turn, tunnels through a proxy if there is one,
// and shakes hands. Destroying it abandons the attempt.
class Dial final : Stream::Handler {
 public:
  enum class Failure : std::uint8_t { none, dns, refused, timeout, tls, certificate };

  struct Outcome {
    std::unique_ptr<Stream> stream;
    Seconds round_trip = 0;
    Failure failure = Failure::none;
    std::string why;
  };

  // Never calls back at once. The callback may destroy the Dial.
  Dial(Pool& pool, Seconds timeout, std::function<void(Outcome)> on_done);

 private:
  enum class Step : std::uint8_t { resolving, connecting, tunnelling, shaking_hands };

  void on_readable(Stream& stream) override;
  void on_drained(Stream& stream) override;
  void on_time();
  void try_next_address();
  void read_tunnel_answer();
  void secure();
  void finish(Failure failure, std::string why = {});

  Pool& pool_;
  std::function<void(Outcome)> on_done_;
  Seconds deadline_;
  Timer timer_;
  std::shared_ptr<Resolver::Callback> on_resolved_;
  std::vector<Endpoint> addresses_;
  std::size_t next_ = 0;
  Step step_ = Step::resolving;
  Seconds began_ = 0;
  Outcome outcome_;
  http::Head head_;
  http::Parser parser_;
};

}  // namespace penstock::net
