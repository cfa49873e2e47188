#pragma once

#include <map>

#include "config/source.h"
#include "proxy/routes.h"

namespace penstock::proxy {

// Turns settings into routes and policies. It keeps each origin from one reload to the next, with its connections.
class RouteBuilder {
 public:
  struct Plan {
    std::shared_ptr<Routes> routes;  // their `upstream` is still to be filled in
    std::vector<pacing::Policy> policies;
  };

  // Throws std::runtime_error for an unusable certificate or outbound proxy.
  Plan plan(std::shared_ptr<const config::Settings> settings);

 private:
  pacing::Policy policy_for(const config::Settings& settings, const config::Upstream& upstream);
  std::shared_ptr<const Target> target_for(const config::Settings& settings, const config::Upstream& upstream,
                                           const config::Key* key);
  const net::Origin& origin_for(const config::Upstream& upstream, const http::Url& url,
                                const std::optional<http::Url>& proxy);

  std::map<std::string, net::Origin> origins_;
};

// The company proxy to reach `url` through, as the upstream or else HTTPS_PROXY, HTTP_PROXY and NO_PROXY say.
// One that is Penstock itself is ignored.
std::optional<http::Url> outbound_proxy(const config::Settings& settings, const config::Upstream& upstream,
                                        const http::Url& url,
                                        const config::Environment& environment = config::process_environment);

}  // namespace penstock::proxy
