#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>

#include "net/loop.h"

namespace penstock::net {

struct Endpoint {
  sockaddr_storage address{};
  socklen_t size = 0;

  bool operator==(const Endpoint& other) const;
};

// One host's addresses. After the first answer nobody waits: stale addresses are used while fresh ones are fetched,
// and are kept if that fails.
class Resolver {
 public:
  // With no addresses, `error` says why.
  using Callback = std::function<void(const std::vector<Endpoint>& addresses, const std::string& error)>;

  // With port 0, `host` is the path of a Unix socket.
  Resolver(Loop& loop, std::string host, std::uint16_t port);
  ~Resolver();

  // Calls back after the present event, unless the callback has been destroyed by then.
  void resolve(const std::shared_ptr<Callback>& callback);
  // Puts an address that worked first, so that one that does not is not tried every time.
  void prefer(const Endpoint& endpoint);
  void mistrust();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace penstock::net
