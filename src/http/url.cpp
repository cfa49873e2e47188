#include "http/url.h"

#include <openssl/evp.h>

#include <boost/url/encode.hpp>
#include <boost/url/ipv4_address.hpp>
#include <boost/url/ipv6_address.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <charconv>
#include <limits>
#include <vector>

#include "http/text.h"

namespace penstock::http {
namespace {

namespace urls = boost::urls;

bool is_plain(std::string_view path) {
  char last = 0;
  for (const char c : path) {
    if (c == '%' || c == '\\' || (last == '/' && (c == '.' || c == '/'))) return false;
    last = c;
  }
  return true;
}

// Returns nothing if the path climbs. Servers differ on `\` and on `;` parameters, so both are taken at their worst.
std::optional<std::string> resolve(std::string decoded) {
  std::ranges::replace(decoded, '\\', '/');
  std::vector<std::string_view> segments;
  for (std::string_view rest = decoded; !rest.empty();) {
    const std::string_view segment = take_until(rest, '/');
    const std::string_view name = segment.substr(0, segment.find_first_of(std::string_view(";\0", 2)));
    if (name == "..") {
      if (segments.empty()) return std::nullopt;
      segments.pop_back();
    } else if (!segment.empty() && name != ".") {
      segments.push_back(segment);
    }
  }
  std::string path;
  for (const std::string_view segment : segments) path.append("/").append(segment);
  return decoded.ends_with('/') ? path + '/' : path;
}

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

}  // namespace

std::optional<Url> parse_url(std::string_view text) {
  const auto parsed = urls::parse_uri(text);
  if (!parsed || !parsed->has_authority() || parsed->encoded_host().empty()) return std::nullopt;
  Url url;
  url.scheme = lower(parsed->scheme());
  url.host = lower(parsed->encoded_host_address());
  url.names_port = !parsed->port().empty();
  // Boost 1.81 lets a large port wrap round.
  const double port = parse_number(parsed->port()).value_or(url.scheme == "https" ? 443 : 80);
  if (port > std::numeric_limits<std::uint16_t>::max()) return std::nullopt;
  url.port = static_cast<std::uint16_t>(port);
  url.authority = std::string_view(parsed->encoded_host_and_port());
  url.path = std::string_view(parsed->encoded_path());
  // Boost 1.81 takes a port that is no number for the start of the path.
  if (!url.path.empty() && !url.path.starts_with('/')) return std::nullopt;
  while (url.path.ends_with('/')) url.path.pop_back();
  if (parsed->has_userinfo()) url.user = parsed->user();
  url.password = parsed->password();
  url.has_query = parsed->has_query() || parsed->has_fragment();
  return url;
}

std::optional<Url> parse_authority(std::string_view text) {
  if (text.find_first_of("/?#@") != std::string_view::npos) return std::nullopt;
  return parse_url("http://" + std::string(text));
}

bool is_loopback(std::string_view host) {
  if (const auto v4 = urls::parse_ipv4_address(host)) return v4->to_bytes()[0] == 127;
  if (const auto v6 = urls::parse_ipv6_address(host))
    return v6->is_loopback() || (v6->is_v4_mapped() && v6->to_bytes()[12] == 127);
  return host == "localhost" || host.ends_with(".localhost");
}

bool is_ip_address(std::string_view host) {
  return urls::parse_ipv4_address(host).has_value() || urls::parse_ipv6_address(host).has_value();
}

std::string percent_encode(std::string_view text) { return urls::encode(text, urls::unreserved_chars); }

// Boost.URL refuses a whole string for one bad escape; servers decode the rest.
std::string percent_decode(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = 0;
    const char* const digits = text.data() + at + 1;
    const bool escaped =
        text[at] == '%' && at + 2 < text.size() && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escaped ? static_cast<char>(byte) : text[at];
    if (escaped) at += 2;
  }
  return decoded;
}

// One server may take `%2F` for a slash and the next may not, so every reading must stay below the start.
bool climbs(std::string_view path) {
  if (is_plain(path)) return false;
  const std::string once = percent_decode(path);
  if (!resolve(once) || !resolve(percent_decode(once))) return true;
  std::string kept_whole;
  for (std::string_view rest = path; !rest.empty();) {
    std::string segment = percent_decode(take_until(rest, '/'));
    std::ranges::replace_if(
        segment, [](char c) { return c == '/' || c == '\\'; }, '_');
    kept_whole += '/' + segment;
  }
  return !resolve(kept_whole);
}

bool is_below(std::string_view path, std::string_view base) {
  return path.starts_with(base) && (path.size() == base.size() || path[base.size()] == '/');
}

std::string_view normal_path(std::string_view path, std::string& storage) {
  return is_plain(path) ? path : storage = resolve(percent_decode(path)).value_or("/");
}

std::string base64_encode(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), bytes_of(bytes), static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> base64_decode(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()), bytes_of(text), static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  if (size < padding) return std::nullopt;
  bytes.resize(static_cast<std::size_t>(size - padding));
  return bytes;
}

}  // namespace penstock::http
