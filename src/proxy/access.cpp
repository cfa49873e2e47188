#include "proxy/access.h"

#include <openssl/crypto.h>

namespace penstock::proxy {
namespace {

using http::Field;

const config::Client* client_with(const Routes& routes, std::string_view token) {
  const auto [first, last] = routes.clients.equal_range(token_hash(token));
  const auto found =
      std::find_if(first, last, [&](const auto& entry) { return same_secret(token, entry.second->token); });
  return found == last ? nullptr : found->second;
}

// The token in a value that the client made from the upstream's own `auth.value`.
std::string_view token_by_shape(std::string_view value, std::string_view shape) {
  constexpr std::string_view placeholder = "{key}";
  const std::size_t at = shape.find(placeholder);
  const std::string_view suffix = shape.substr(at + placeholder.size());
  const bool fits =
      value.size() > at + suffix.size() && value.starts_with(shape.substr(0, at)) && value.ends_with(suffix);
  return fits ? value.substr(at, value.size() - at - suffix.size()) : std::string_view();
}

}  // namespace

bool is_from_foreign_page(const http::Head& head) {
  const std::string_view site = head.get(Field::sec_fetch_site);
  if (!site.empty() && !http::iequals(site, "same-origin") && !http::iequals(site, "none")) return true;
  if (!head.has(Field::origin)) return false;
  const std::string_view origin = head.get(Field::origin);
  const std::size_t scheme_end = origin.find("://");
  return scheme_end == std::string_view::npos || !http::iequals(origin.substr(scheme_end + 3), head.get(Field::host));
}

bool is_own_host(std::string_view authority, const config::Settings& settings, bool listener_is_local) {
  if (authority.empty()) return true;
  const auto url = http::parse_authority(authority);
  if (!url) return false;
  const std::string& host = url->host;
  if (http::is_ip_address(host) || http::is_loopback(host) || std::ranges::count(settings.hosts, host) > 0) return true;
  if (std::ranges::any_of(settings.upstreams, [&](const auto& upstream) { return upstream->url.host == host; }))
    return true;
  const auto is_private = [&](std::string_view suffix) { return host.ends_with(suffix); };
  constexpr std::array<std::string_view, 3> private_suffixes{".svc", ".cluster.local", ".internal"};
  return !listener_is_local &&
         (host.find('.') == std::string::npos || std::ranges::any_of(private_suffixes, is_private));
}

bool same_secret(std::string_view given, std::string_view expected) {
  const bool same_size = given.size() == expected.size();
  return (CRYPTO_memcmp((same_size ? given : expected).data(), expected.data(), expected.size()) == 0) && same_size;
}

const config::Client* client_in_field(const Routes& routes, std::string_view value) {
  const std::string_view last_word = value.substr(value.rfind(' ') + 1);
  if (const auto* client = client_with(routes, last_word)) return client;
  if (!http::istarts_with(value, "basic "))
    return last_word.size() == value.size() ? nullptr : client_with(routes, value);
  const std::string pair = http::base64_decode(last_word).value_or("");
  std::string_view password = pair;
  const auto* client = client_with(routes, http::take_until(password, ':'));
  return client != nullptr ? client : client_with(routes, password);
}

const config::Client* client_in_parameter(const Routes& routes, std::string_view parameter) {
  http::take_until(parameter, '=');
  return client_with(routes, http::percent_decode(parameter));
}

const config::Client* identify_client(const Routes& routes, const Route* route, const http::Head& head,
                                      std::string_view query) {
  const providers::Auth* auth = route != nullptr && route->dialect().auth.kind == providers::Auth::Kind::header
                                    ? &route->dialect().auth
                                    : nullptr;
  for (const auto& line : head.lines()) {
    const bool is_its_own_place = auth != nullptr && http::iequals(head.name(line), auth->name);
    if (!is_its_own_place && (http::set_of(line.field) & credential_fields) == 0) continue;
    const auto* client = client_in_field(routes, head.value(line));
    if (client == nullptr && is_its_own_place)
      client = client_with(routes, token_by_shape(head.value(line), auth->value));
    if (client != nullptr) return client;
  }
  while (!query.empty()) {
    if (const auto* client = client_in_parameter(routes, http::take_until(query, '&'))) return client;
  }
  return nullptr;
}

}  // namespace penstock::proxy
