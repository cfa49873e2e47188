#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "http/url.h"
#include "pacing/policy.h"
#include "pacing/retry.h"
#include "providers/dialect.h"

namespace penstock::config {

using pacing::Seconds;
using Fields = std::vector<std::pair<std::string, std::string>>;

// Where to listen: a host and port, or a Unix socket.
struct Address {
  std::string host = "127.0.0.1";
  std::uint16_t port = 0;
  std::string socket_path;

  bool is_local() const { return !socket_path.empty() || http::is_loopback(host); }
  std::string text() const;
  bool operator==(const Address&) const = default;
};

// A certificate chain and its private key, as PEM text.
struct Identity {
  std::string certificate;
  std::string key;

  bool empty() const { return certificate.empty(); }
  bool operator==(const Identity&) const = default;
};

struct Key {
  std::string name;
  bool named = false;  // by the user, rather than by its position
  std::string value;
  std::string account;
  std::optional<std::vector<pacing::Limit>> limits;
  std::optional<http::Url> url;
  Fields headers;
};

struct Upstream {
  struct Timeouts {
    Seconds connect = 10;
    Seconds response = 600;
    Seconds idle = 600;
  };

  std::string name;
  http::Url url;
  std::string base_path;  // what the provider's SDKs expect at the end of a base URL
  std::optional<Address> listen;
  std::string trusted;  // PEM; empty: the system's authorities
  Identity client_tls;
  std::optional<std::optional<http::Url>> proxy;  // unset: as the environment says
  Fields headers;

  std::vector<Key> keys;  // empty: clients' own credentials pass through
  std::vector<pacing::Limit> limits;
  pacing::ControllerSettings concurrency;
  Seconds max_wait = 240;
  std::size_t max_queue = 50000;
  double reserve = 0.2;
  pacing::RetrySettings retry;
  Timeouts timeouts;
  providers::Dialect dialect;
};

struct Client {
  std::string name;
  std::string token;
  pacing::Priority priority = pacing::Priority::normal;
  double weight = 1;
  std::vector<std::string> upstreams;  // empty: all
};

// A Redis or Valkey server that replicas share.
struct Store {
  std::vector<Address> addresses;  // of a server, of some of a cluster's nodes, or of Sentinels
  std::string master;              // its name, if they are Sentinels
  std::string database = "0";
  std::string user;
  std::string password;
  std::string sentinel_password;
  bool is_secure = false;
  std::string trusted;
  Identity client_tls;
  Seconds grace = 10;      // how long a silent replica's leases and shares are kept for it
  bool is_strict = false;  // a replica that cannot reach the store stops when that is over

  bool operator==(const Store&) const = default;
};

struct Log {
  bool json = false;
  bool access = false;
};

struct Settings {
  struct Body {
    std::uint64_t max = 1ULL << 30;
    std::uint64_t memory = 1ULL << 20;
    std::uint64_t total = 8ULL << 30;
    std::filesystem::path directory;
  };

  Address listen{"127.0.0.1", 8787};
  Address admin_listen{"127.0.0.1", 9787};
  std::string admin_token;
  Identity tls;
  Seconds drain_delay = 0;
  Seconds drain_timeout = 30;
  Body body;
  Seconds client_head_timeout = 30;
  Seconds client_idle_timeout = 900;
  std::size_t max_connections = 100000;
  unsigned threads = 0;  // 0: as the machine allows
  std::string state;     // the path of a file; empty: none
  std::optional<Store> store;
  Log log;
  bool allow_anonymous = false;
  std::vector<std::string> hosts;
  std::vector<Client> clients;
  std::vector<std::shared_ptr<const Upstream>> upstreams;
};

}  // namespace penstock::config
