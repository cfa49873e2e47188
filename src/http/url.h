#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace penstock::http {

struct Url {
  std::string scheme;      // lower case
  std::string host;        // lower case; an IPv6 address without its brackets
  std::uint16_t port = 0;  // the scheme's own, if none is named
  bool names_port = false;
  std::string authority;  // as in a Host field
  std::string path;       // as written, without a final slash
  std::optional<std::string> user;
  std::string password;
  bool has_query = false;
};

std::optional<Url> parse_url(std::string_view text);
// `host:port`, as in a Host field.
std::optional<Url> parse_authority(std::string_view text);
bool is_loopback(std::string_view host);
bool is_ip_address(std::string_view host);

std::string percent_encode(std::string_view text);
// Leaves malformed escapes as they are.
std::string percent_decode(std::string_view text);

// Whether a server could read the path as leading above where it starts, however it is escaped.
bool climbs(std::string_view path);
// Whether the path is `base` or lies under it.
bool is_below(std::string_view path, std::string_view base);
// The path as a server would route it: unescaped, with no dot segments or doubled slashes.
std::string_view normal_path(std::string_view path, std::string& storage);

std::string base64_encode(std::string_view bytes);
std::optional<std::string> base64_decode(std::string_view text);

}  // namespace penstock::http
