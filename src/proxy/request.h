#pragma once

#include "providers/describe.h"
#include "proxy/problem.h"
#include "proxy/routes.h"

namespace penstock::proxy {

// The listener that a connection came in by.
struct Entrance {
  config::Address address;
  std::string upstream;  // empty: the main one, where the path names the upstream
};

// A client's request, routed and understood. Its views point into `head`.
struct Request {
  enum class Form : std::uint8_t { prefixed, own_port, absolute };

  http::Head head;
  const Route* route = nullptr;
  const config::Client* client = nullptr;
  Form form = Form::prefixed;
  std::string_view authority;  // what the client called us
  std::string_view raw_path;   // below the upstream's URL, as it came
  std::string_view query;
  bool has_query = false;
  std::string_view path;  // as the provider will route it
  std::string path_storage;

  bool is_head = false;
  bool is_http11 = true;
  bool is_secure = false;
  bool is_websocket = false;
  bool is_repeatable = false;  // running it twice does no harm

  pacing::Priority priority = pacing::Priority::normal;
  Seconds max_wait = 0;
  std::optional<double> cost;
  std::uint64_t session = 0;
  bool is_bound = false;  // to one account: it names what that made, or may have run there
  providers::Description description;
};

// Finds the request's upstream and client and reads its Penstock-* fields, or says why it may not pass.
// `trusted_host` remembers the connection's last good Host, to save parsing it again.
std::optional<Problem> admit(const Routes& routes, const Entrance& entrance, std::string& trusted_host,
                             Request& request);

// The request's head as it goes to the provider, without its framing or its empty line.
void write_signed_head(http::Buffer& out, const Routes& routes, const Request& request, const Target& target);

}  // namespace penstock::proxy
