// A rewritten URL leads to the proxy and nowhere else, and a path that is let through stays below its start.
#include "fuzz.h"
#include "proxy/follow_ups.h"

namespace penstock::fuzz {

void run(std::string_view input) {
  const proxy::Route route{preset(input[0])};
  const proxy::Target target{nullptr, route.settings->url};
  proxy::Request request;
  request.route = &route;
  request.form = static_cast<proxy::Request::Form>(static_cast<unsigned char>(input[0]) % 3);
  request.authority = "proxy.test";
  input.remove_prefix(1);
  request.path = request.query = input;

  const std::string url = proxy::rewrite_url(input, request, target).value_or("/");
  const std::string_view rest = url.starts_with("http://proxy.test") ? std::string_view(url).substr(17) : "!";
  require(url.starts_with('/') ? !url.starts_with("//") : rest.empty() || rest.find_first_of("/?#") == 0);
  proxy::rewrite_links(input, request, target);
  std::string body(input);
  require(proxy::rewrite_json_urls(body, request, target) || body == input);
  proxy::pin_name_of_url(input, 201, request, target);

  std::vector<std::uint64_t> names;
  if (!input.starts_with('/') || http::climbs(input)) return;
  require(std::string(http::normal_path(input, body)).append("/").find("/../") == std::string::npos);
  proxy::list_pin_names(request, names);
}

}  // namespace penstock::fuzz
