#include "proxy/follow_ups.h"

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>

namespace penstock::proxy {
namespace {

using Form = Request::Form;

constexpr std::size_t most_names = 64;
constexpr std::size_t shortest_id = 10;  // in a query

// What follows the upstream's URL in `url`: a path, a query, or nothing.
std::optional<std::string_view> below_upstream(std::string_view url, const Target& target) {
  if (!url.starts_with('/') || url.starts_with("//")) {
    const std::size_t start = url.find("//");
    if (start == std::string_view::npos || !(start == 0 || http::list_has("http:,https:", url.substr(0, start))))
      return std::nullopt;
    const std::size_t end = std::min(url.size(), url.find_first_of("/?#", start + 2));
    const std::string_view authority = url.substr(start + 2, end - start - 2);
    if (!http::iequals(authority, target.url.authority)) {
      const auto named = http::parse_url((start == 0 ? target.url.scheme + ':' : "") + std::string(url.substr(0, end)));
      if (!named || named->host != target.url.host || named->port != target.url.port) return std::nullopt;
    }
    url.remove_prefix(end);
  }
  if (!url.starts_with(target.url.path)) return std::nullopt;
  url.remove_prefix(target.url.path.size());
  return url.empty() || url.find_first_of("/?#") == 0 ? std::optional(url) : std::nullopt;
}

std::uint64_t pin_name_of_path(std::string_view path) {
  return pacing::mix(pacing::hash_of("path"), pacing::hash_of(path));
}

}  // namespace

std::optional<std::string> rewrite_url(std::string_view url, const Request& request, const Target& target) {
  const auto rest = below_upstream(url, target);
  if (!rest) return std::nullopt;
  const config::Upstream& upstream = *request.route->settings;
  const std::string base = request.form == Form::prefixed   ? '/' + upstream.name
                           : request.form == Form::absolute ? upstream.url.path
                                                            : "";
  const bool relative = (url.starts_with('/') && !url.starts_with("//")) || request.authority.empty();
  if (relative && !base.empty()) return base + std::string(*rest);
  // A path that starts with two slashes would name another host.
  if (relative) return (rest->starts_with("//") ? "/." : rest->starts_with('/') ? "" : "/") + std::string(*rest);
  return fmt::format("{}://{}{}{}", request.is_secure && request.form != Form::absolute ? "https" : "http",
                     request.authority, base, *rest);
}

std::string rewrite_links(std::string_view links, const Request& request, const Target& target) {
  std::string result;
  for (std::size_t open = 0, close = 0; (open = links.find('<')) != std::string_view::npos &&
                                        (close = links.find('>', open)) != std::string_view::npos;) {
    const std::string_view url = links.substr(open + 1, close - open - 1);
    result.append(links.substr(0, open + 1)).append(rewrite_url(url, request, target).value_or(std::string(url)));
    links.remove_prefix(close);
  }
  return result.append(links);
}

bool rewrite_json_urls(std::string& body, const Request& request, const Target& target) {
  providers::JsonScan scan;
  scan.start(request.route->dialect().success_query);
  scan.feed(body);
  bool changed = false;
  for (const auto& value : scan.values()) {
    const auto rewritten =
        value.tag == providers::Dialect::url ? rewrite_url(value.text, request, target) : std::nullopt;
    if (!rewritten) continue;
    const std::string quoted = providers::json_quote(value.text);
    // Encoders differ on which characters they escape.
    for (const std::string& form :
         {quoted, boost::replace_all_copy(quoted, "/", "\\/"), boost::replace_all_copy(quoted, "&", "\\u0026")}) {
      if (body.find(form) == std::string::npos) continue;
      boost::replace_all(body, form, providers::json_quote(*rewritten));
      changed = true;
      break;
    }
  }
  return changed;
}

std::uint64_t pin_name_of_id(std::string_view id) { return pacing::mix(pacing::hash_of("id"), pacing::hash_of(id)); }

std::uint64_t pin_name_of_url(std::string_view url, int status, const Request& request, const Target& target) {
  auto query = below_upstream(url, target);
  if (!query) return 0;
  std::string storage;
  const std::string_view path = http::normal_path(http::take_until(*query, '?'), storage);
  const std::string_view thing = path.substr(0, path.find_last_not_of('/') + 1);
  const bool was_put_there = status == 201 && request.head.method() == "PUT" && query->empty();
  if (!thing.empty() && (was_put_there || !http::is_below(request.path, thing))) return pin_name_of_path(thing);
  // The same path again, as with a resumable upload: its id is then the longest thing in the query.
  std::string_view longest;
  while (!query->empty()) {
    std::string_view value = http::take_until(*query, '&');
    http::take_until(value, '=');
    const auto& secrets = target.credential.secrets;
    if (value.size() > longest.size() && std::ranges::count(secrets, value) == 0) longest = value;
  }

  return longest.size() >= shortest_id ? pin_name_of_id(longest) : 0;
}

void list_likely_ids(const Request& request, std::vector<std::uint64_t>& out) {
  out.clear();
  const auto consider = [&](std::string_view name, std::size_t shortest) {
    if (name.size() >= shortest && out.size() < most_names) out.push_back(pin_name_of_id(name));
  };
  constexpr std::size_t shortest_in_path = 5;
  for (std::string_view path = request.path; !path.empty();) consider(http::take_until(path, '/'), shortest_in_path);
  for (const std::string& id : request.description.references) consider(id, 1);
  for (std::string_view query = request.query; !query.empty();) {
    std::string_view value = http::take_until(query, '&');
    http::take_until(value, '=');
    consider(value, shortest_id);
  }
}

void list_pin_names(const Request& request, std::vector<std::uint64_t>& out) {
  out.clear();
  for (std::string_view path = request.path; path.size() > 1 && out.size() < most_names;
       path = path.substr(0, path.rfind('/'))) {
    const std::string_view segment = providers::bare_id(path);
    out.push_back(pin_name_of_path(path));
    out.push_back(pin_name_of_id(segment));
    if (const std::size_t verb = segment.rfind(':'); verb != std::string_view::npos)
      out.push_back(pin_name_of_id(segment.substr(0, verb)));
  }
  for (const std::string& id : request.description.references) out.push_back(pin_name_of_id(id));
  for (std::string_view query = request.query; !query.empty() && out.size() < 4 * most_names;) {
    std::string_view value = http::take_until(query, '&');
    http::take_until(value, '=');
    out.push_back(pin_name_of_id(value));
  }
}

}  // namespace penstock::proxy
