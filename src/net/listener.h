#pragma once

#include "config/settings.h"
#include "net/watch.h"

namespace penstock::net {

// A listening socket that nobody is accepting from yet.
class Bound {
 public:
  // Throws std::runtime_error with the cause and the fix.
  explicit Bound(config::Address address);
  Bound(const Bound&) = delete;
  Bound& operator=(const Bound&) = delete;
  ~Bound();

  // With the port that the kernel chose, if 0 was asked for.
  const config::Address& address() const { return address_; }
  int release();

 private:
  config::Address address_;
  int descriptor_ = -1;
};

class Listener final : Watch::Handler {
 public:
  Listener(Loop& loop, Bound& bound, std::function<void(int descriptor)> on_accept);
  ~Listener();

  // Takes the connections that have been made and not yet accepted.
  void on_input() override;

 private:
  std::string socket_path_;
  Watch watch_;
  Timer pause_;
  std::function<void(int)> on_accept_;
};

// Turns off Nagle's delay, and has reads report what is still waiting.
void tune_socket(int descriptor);
// The other end is on loopback or a Unix socket.
bool is_local_peer(int descriptor);
// Raises the limit on open files as far as is allowed, and returns it.
std::size_t raise_descriptor_limit();

}  // namespace penstock::net
