#pragma once

#include "http/url.h"
#include "net/resolver.h"
#include "net/stream.h"

namespace penstock::net {

// A server to connect to, and how. Shared by all threads.
struct Origin {
  std::string host;
  std::uint16_t port = 0;  // 0: `host` is the path of a Unix socket
  std::unique_ptr<TlsClient> tls;
  std::optional<http::Url> proxy;

  std::string proxy_authorization() const;
};

// One thread's idle connections to one origin.
//
// A request that meets the server closing an idle connection cannot safely be sent again. So idle connections are
// watched, and dropped before the server would drop them.
class Pool final : Stream::Handler {
 public:
  Pool(Loop& loop, const Origin& origin);

  // Nothing if there is no idle connection.
  std::unique_ptr<Stream> take(Stream::Handler& handler);
  // `keep_alive`: the server's Keep-Alive field, if it sent one.
  void put_back(std::unique_ptr<Stream> stream, std::string_view keep_alive);

  Loop& loop;
  const Origin& origin;
  Resolver resolver;

 private:
  struct Idle {
    std::unique_ptr<Stream> stream;
    Seconds since;
  };

  void on_readable(Stream& stream) override;
  void expire();

  std::vector<Idle> idle_;  // oldest first
  Seconds patience_;
  Seconds learned_at_ = -never;
  Timer timer_;
};

}  // namespace penstock::net
