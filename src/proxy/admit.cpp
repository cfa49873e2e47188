#include <fmt/format.h>

#include "proxy/access.h"
#include "proxy/request.h"

namespace penstock::proxy {
namespace {

using http::Field;
using Form = Request::Form;
using Outcome = std::optional<Problem>;

// A client behind HTTP_PROXY writes http:// even for an https:// upstream, so a port counts only if it is named.
void route_by_host(const Routes& routes, const Entrance& entrance, const http::Url& url, std::string_view path,
                   Request& request) {
  for (const Route& route : routes.all) {
    const http::Url& base = route.settings->url;
    const bool same_port = url.port == base.port || (!url.names_port && !base.names_port);
    if (url.host != base.host || !same_port || !http::is_below(path, base.path)) continue;
    if (!entrance.upstream.empty() && entrance.upstream != route.settings->name) continue;
    if (request.route == nullptr || base.path.size() > request.route->settings->url.path.size()) request.route = &route;
  }
  if (request.route != nullptr) request.raw_path = path.substr(request.route->settings->url.path.size());
  request.form = Form::absolute;
}

void route_by_path(const Routes& routes, const Entrance& entrance, std::string_view path, Request& request) {
  request.form = entrance.upstream.empty() ? Form::prefixed : Form::own_port;
  const std::size_t name_end = request.form == Form::prefixed ? std::min(path.size(), path.find('/', 1)) : 0;
  request.route = routes.find(request.form == Form::prefixed ? path.substr(0, name_end).substr(name_end > 0 ? 1 : 0)
                                                             : entrance.upstream);
  request.raw_path = path.substr(name_end);
}

Outcome find_route(const Routes& routes, const Entrance& entrance, Request& request) {
  const std::string_view target = request.head.target();
  request.query = target;
  std::string_view path = http::take_until(request.query, '?');
  request.has_query = path.size() != target.size();
  request.authority = request.head.get(Field::host);
  if (target.find('#') != std::string_view::npos) return bad_request(400, "the request's target holds a fragment.");
  if (path.starts_with('/')) {
    route_by_path(routes, entrance, path, request);
    return {};
  }

  const std::size_t scheme_end = path.find("://");
  if (scheme_end == std::string_view::npos)
    return bad_request(400, "the request's target must be a path or an http:// URL.");
  const std::size_t path_start = std::min(path.size(), path.find('/', scheme_end + 3));
  const auto url = http::parse_url(path.substr(0, path_start));
  if (!url || url->user || !url->scheme.starts_with("http"))
    return bad_request(400, "the request's target must be an http:// URL with no user or password.");
  request.authority = path.substr(scheme_end + 3, path_start - scheme_end - 3);
  path.remove_prefix(path_start);
  route_by_host(routes, entrance, *url, path, request);
  // A client with both HTTP_PROXY and a base URL that points here.
  if (request.route == nullptr && url->port == entrance.address.port &&
      is_own_host(request.authority, *routes.settings, entrance.address.is_local())) {
    route_by_path(routes, entrance, path, request);
  }
  return {};
}

Problem no_such_upstream(const Routes& routes, const Request& request) {
  std::string names;
  for (const Route& route : routes.all) {
    const auto& allowed = request.client != nullptr ? request.client->upstreams : std::vector<std::string>();
    if (allowed.empty() || std::ranges::count(allowed, route.settings->name) > 0)
      names += fmt::format("{}/{}", names.empty() ? "" : ", ", route.settings->name);
  }
  return {404,
          "destination_not_found",
          request.form == Form::absolute ? "no upstream has this URL, and nothing else is ever contacted."
                                         : fmt::format("no such upstream. A path must start with one of: {}.", names),
          {},
          false};
}

Outcome check_access(const Routes& routes, const Entrance& entrance, std::string& trusted_host, Request& request) {
  if (is_from_foreign_page(request.head))
    return bad_request(403, "calls from web pages are refused, so that no site can spend your keys.");
  if (!routes.clients.empty()) {
    request.client = identify_client(routes, request.route, request.head, request.query);
    if (request.client == nullptr && !routes.settings->allow_anonymous) {
      return bad_request(401, "this needs a token from `clients`. Give it to your SDK as its API key.");
    }
  }
  if (request.client == nullptr && request.form != Form::absolute && request.authority != trusted_host) {
    if (!is_own_host(request.authority, *routes.settings, entrance.address.is_local())) {
      return bad_request(403, "this Host is not known to be this machine's. Add it to `hosts`.");
    }
    trusted_host = request.authority;
  }
  if (request.route == nullptr) return no_such_upstream(routes, request);
  if (request.client != nullptr && !request.client->upstreams.empty() &&
      std::ranges::count(request.client->upstreams, request.route->settings->name) == 0) {
    return bad_request(403,
                       fmt::format("client {} may not use {}.", request.client->name, request.route->settings->name));
  }
  return {};
}

Outcome read_option(std::string_view name, std::string_view value, Request& request) {
  if (http::iequals(name, "penstock-max-wait")) {
    const auto wait = http::parse_duration(value);
    if (!wait) return bad_request(400, "Penstock-Max-Wait must be 0 or a duration with a unit, such as 250ms or 30s.");
    request.max_wait = std::min(request.max_wait, *wait);
  } else if (http::iequals(name, "penstock-priority")) {
    const auto* const found =
        std::ranges::find_if(pacing::priority_names, [&](std::string_view each) { return http::iequals(each, value); });
    if (found == pacing::priority_names.end())
      return bad_request(400, "Penstock-Priority must be high, normal or low.");
    request.priority = static_cast<pacing::Priority>(found - pacing::priority_names.begin());
  } else if (http::iequals(name, "penstock-cost")) {
    request.cost = http::parse_number(value);
    if (!request.cost || *request.cost > 1e12) return bad_request(400, "Penstock-Cost must be a number of tokens.");
  } else if (http::iequals(name, "penstock-session") && !value.empty()) {
    request.session = pacing::mix(pacing::hash_of("session"), pacing::hash_of(value));
  }
  return {};
}

Outcome read_fields(Request& request) {
  const http::Head& head = request.head;
  request.priority = request.client != nullptr ? request.client->priority : pacing::Priority::normal;
  request.max_wait = request.route->settings->max_wait;
  request.cost.reset();
  request.session = 0;
  request.is_repeatable = http::is_idempotent(head.method()) ||
                          (!head.get(Field::idempotency_key).empty() && !head.is_connection_option("idempotency-key"));
  request.is_websocket = head.has(Field::upgrade) && head.is_http11 && head.method() == "GET" && !head.chunked &&
                         head.content_length.value_or(0) == 0 &&
                         http::list_has(head.get(Field::upgrade), "websocket") && head.is_connection_option("upgrade");
  if (head.has(Field::expect) && head.is_http11 && !http::iequals(head.get(Field::expect), "100-continue")) {
    return bad_request(417, "the only expectation supported is 100-continue.");
  }
  if (!head.has(Field::penstock) && !head.has(Field::via)) return {};
  for (const auto& line : head.lines()) {
    if (line.field == Field::via && head.value(line).find(via_name()) != std::string_view::npos) {
      return Problem{508,
                     "proxy_loop_detected",
                     "this request has been here before. An upstream's `url` or proxy leads back to Penstock.",
                     {},
                     false};
    }
    if (line.field != Field::penstock) continue;
    if (auto problem = read_option(head.name(line), head.value(line), request)) return problem;
  }
  return {};
}

}  // namespace

std::optional<Problem> admit(const Routes& routes, const Entrance& entrance, std::string& trusted_host,
                             Request& request) {
  const std::string_view method = request.head.method();
  if (method == "CONNECT") {
    return bad_request(405,
                       "CONNECT is refused: a tunnel hides the call, so it could be neither signed nor paced. Set your "
                       "SDK's base URL, or use an http:// URL with HTTP_PROXY.");
  }
  if (http::iequals(method, "TRACE")) return bad_request(405, "TRACE is refused: its answer would repeat the key.");
  if (auto problem = find_route(routes, entrance, request)) return problem;
  if (auto problem = check_access(routes, entrance, trusted_host, request)) return problem;
  if (http::climbs(request.raw_path)) return bad_request(400, "the path leads out of the upstream's URL.");
  request.path = request.raw_path.empty() ? "/" : http::normal_path(request.raw_path, request.path_storage);
  if (request.head.content_length > routes.settings->body.max) {
    return bad_request(413, fmt::format("the body is over `body.max`, {} bytes.", routes.settings->body.max));
  }
  return read_fields(request);
}

}  // namespace penstock::proxy
