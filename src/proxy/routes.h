#pragma once

#include <unordered_map>
#include <unordered_set>

#include "config/settings.h"
#include "net/pool.h"
#include "providers/credential.h"
#include "proxy/upstream.h"

namespace penstock::proxy {

// Where and how the calls of one key are sent. The scheduler hands it back with each permit.
struct Target {
  const net::Origin* origin = nullptr;
  http::Url url;
  std::string target_prefix;            // what goes before a call's own path
  std::string fields;                   // Host, the key and the configured headers, ready to send
  std::vector<std::uint64_t> replaced;  // the client's fields that these displace
  providers::Credential credential;
  std::string key_field;  // Penstock-Key, ready to send
};

struct Route {
  std::shared_ptr<const config::Upstream> settings;
  Upstream* upstream = nullptr;
  bool has_keys = false;
  bool has_accounts = false;  // more than one
  bool reads_model = false;
  bool reads_resource = false;
  bool reads_body = false;
  bool reads_usage = false;

  const providers::Dialect& dialect() const { return settings->dialect; }
};

// One configuration, made ready to serve. It never changes; a reload makes another.
struct Routes {
  const Route* find(std::string_view name) const;

  std::shared_ptr<const config::Settings> settings;
  std::vector<Route> all;                                                 // sorted by name
  std::unordered_multimap<std::uint64_t, const config::Client*> clients;  // by `token_hash`
  std::unordered_set<std::uint64_t> secrets;                              // the `token_hash` of every key and token
  std::shared_ptr<const net::TlsServer> tls;
};

// Differs from process to process, so that the time a look-up takes tells nothing about a token.
std::uint64_t token_hash(std::string_view token);
// This process's name in Via, by which it knows a request that has come round in a loop.
const std::string& via_name();

}  // namespace penstock::proxy
