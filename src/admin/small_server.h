#pragma once

#include <list>

#include "http/head.h"
#include "net/listener.h"

namespace penstock::admin {

struct Reply {
  int status = 200;
  std::string body;
  std::string_view type = "text/plain; charset=utf-8";
  std::string fields;  // further ones, ready to send
  net::Seconds delay = 0;
};

// An HTTP server for requests whose bodies do not matter and whose answers fit in memory.
class SmallServer {
 public:
  using Handler = std::function<Reply(const http::Head& request, bool is_from_this_machine)>;

  SmallServer(net::Loop& loop, const config::Address& address, Handler handler);
  ~SmallServer();

  const config::Address& address() const { return bound_.address(); }

 private:
  class Visit;

  net::Loop& loop_;
  Handler handler_;
  net::Bound bound_;
  std::list<Visit> visits_;
  net::Listener listener_;
};

}  // namespace penstock::admin
