#pragma once

#include "admin/small_server.h"

namespace penstock::cli {

// A strict, limited API on loopback. Each key has a token bucket; a call that finds it empty gets a 429.
class DemoApi {
 public:
  static constexpr int rate = 20;
  static constexpr int burst = 10;
  static constexpr std::array<std::string_view, 3> keys{"demo-key-one", "demo-key-two", "demo-key-three"};

  explicit DemoApi(net::Loop& loop);

  const config::Address& address() const { return server_.address(); }

  int served = 0;
  int refused = 0;

 private:
  admin::Reply answer(const http::Head& request);

  net::Loop& loop_;
  std::array<net::Seconds, keys.size()> full_at_{};
  admin::SmallServer server_;
};

}  // namespace penstock::cli
