#include "http/writer.h"
#include "proxy/access.h"
#include "proxy/request.h"

namespace penstock::proxy {
namespace {

using http::Field;

constexpr http::FieldSet never_forwarded = http::set_of(Field::host, Field::expect, Field::penstock);

bool is_credential_parameter(const Routes& routes, const Request& request, std::string_view parameter) {
  if (request.client != nullptr && client_in_parameter(routes, parameter) != nullptr) return true;
  const auto& names = request.route->dialect().drop_query;
  return request.route->has_keys && !names.empty() &&
         std::ranges::count(names, http::percent_decode(parameter.substr(0, parameter.find('=')))) > 0;
}

void write_query(http::Buffer& out, const Routes& routes, const Request& request, const Target& target) {
  std::string_view separator = "?";
  for (std::size_t at = 0; request.has_query && at <= request.query.size();) {
    const std::string_view parameter = request.query.substr(at, request.query.find('&', at) - at);
    at += parameter.size() + 1;
    if (!is_credential_parameter(routes, request, parameter)) out.add(std::exchange(separator, "&"), parameter);
  }
  if (!target.credential.parameter.empty()) out.add(separator, target.credential.parameter);
}

bool holds_client_token(const Routes& routes, const Request& request, const http::Head::Line& line) {
  const bool may_hold_one = (http::set_of(line.field) & credential_fields) != 0 ||
                            http::iequals(request.head.name(line), request.route->dialect().auth.name);
  const std::string_view value = request.head.value(line);
  return may_hold_one &&
         (client_in_field(routes, value) != nullptr || value.find(request.client->token) != std::string_view::npos);
}

}  // namespace

void write_signed_head(http::Buffer& out, const Routes& routes, const Request& request, const Target& target) {
  const http::Head& head = request.head;
  out.add(head.method(), " ", target.target_prefix, request.raw_path);
  if (request.raw_path.empty() && target.url.path.empty()) out.append("/");
  write_query(out, routes, request, target);
  out.append(" HTTP/1.1\r\n");
  // Ours is the last Via, and Host is best first.
  const std::size_t host_end = head.has(Field::via) ? target.fields.find('\n') + 1 : target.fields.size();
  out.append(std::string_view(target.fields).substr(0, host_end));

  const http::FieldSet dropped = never_forwarded | (target.key_field.empty() ? 0 : credential_fields);
  for (const auto& line : head.lines()) {
    if ((http::set_of(line.field) & dropped) != 0 || head.is_hop_by_hop(line) ||
        std::ranges::count(target.replaced, line.print) > 0)
      continue;
    if (request.client != nullptr && target.key_field.empty() && holds_client_token(routes, request, line)) continue;
    const auto hops = line.field == Field::max_forwards && head.method() == "OPTIONS"
                          ? http::parse_number(head.value(line))
                          : std::nullopt;
    if (hops >= 1.0) {
      http::write_field(out, head.name(line), static_cast<std::uint64_t>(std::min(*hops, 1e9)) - 1);
    } else {
      out.append(head.whole(line));
    }
  }
  out.append(std::string_view(target.fields).substr(host_end));
  if (request.is_websocket) out.append("Connection: Upgrade\r\nUpgrade: websocket\r\n");
}

}  // namespace penstock::proxy
