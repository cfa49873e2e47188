#include "config/sections.h"
#include "http/text.h"

namespace penstock::config {
namespace {

constexpr std::uint16_t redis_port = 6379;
constexpr std::uint16_t sentinel_port = 26379;

// A URL may name several hosts, which no URL parser takes. So each is parsed with the rest of it.
bool read_store_url(std::string_view text, Store& store) {
  const std::string scheme = http::lower(text.substr(0, text.find("://")));
  if (!http::list_has("redis,rediss,valkey,valkeys", scheme.substr(0, scheme.find_first_of("+-")))) return false;
  store.is_secure = scheme.starts_with("rediss") || scheme.starts_with("valkeys");
  text.remove_prefix(std::min(text.size(), scheme.size() + 3));
  // Generated passwords are pasted in as they are, slashes and all.
  std::string_view credentials = text.substr(0, text.rfind('@') + 1);
  text.remove_prefix(credentials.size());
  if (!credentials.empty()) credentials.remove_suffix(1);
  if (credentials.find(':') != std::string_view::npos)
    store.user = http::percent_decode(http::take_until(credentials, ':'));
  store.password = http::percent_decode(credentials);

  std::string_view hosts = http::take_until(text, '/');
  if (text.find_first_of("?#") != std::string_view::npos) return false;
  if (!text.empty() && !http::parse_number(text)) store.master = http::percent_decode(http::take_until(text, '/'));
  if (!text.empty()) store.database = text;
  while (!hosts.empty()) {
    const auto url = http::parse_authority(http::trim(http::take_until(hosts, ',')));
    if (!url || url->port == 0) return false;
    store.addresses.push_back({url->host, url->names_port        ? url->port
                                          : store.master.empty() ? redis_port
                                                                 : sentinel_port});
  }
  return !store.addresses.empty() && http::parse_number(store.database) &&
         (scheme.find("sentinel") == std::string::npos || !store.master.empty());
}

}  // namespace

std::optional<Store> read_store(const Node& node) {
  const bool detailed = node.is_map() && !node["file"];
  if (!node.is_map() && node.text().find("://") == std::string::npos) return std::nullopt;
  Store store;
  const Node& url = detailed ? node.require("url", "redis://redis:6379") : node;
  if (url && !read_store_url(url.secret(), store)) {
    url.fail(
        "this must be a file's path, `none`, or a URL such as redis://user:password@host:6379/0 or, for Sentinel, "
        "redis://host1:26379,host2:26379/master");
  }
  if (!detailed) return store;
  node.allow({"url", "password", "sentinel_password", "ca_file", "client_tls", "grace", "strict"});
  if (node["password"]) store.password = node["password"].secret();
  store.sentinel_password = node["sentinel_password"].secret();
  store.trusted = read_certificates(node["ca_file"]);
  store.client_tls = read_identity(node["client_tls"]);
  for (const char* name : {"ca_file", "client_tls"}) {
    if (!store.is_secure) node[name].fail("this needs a rediss:// URL");
  }
  store.grace = node["grace"].duration(store.grace, 3);
  store.is_strict = node["strict"].flag(false);
  return store;
}

}  // namespace penstock::config
