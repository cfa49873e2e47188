#pragma once

#include <unordered_map>

#include "config/settings.h"
#include "net/dial.h"

namespace penstock::cli {

struct Answer {
  int status = 0;  // 0: none came, and `body` says why
  std::string body;
};

// Makes bodiless requests to one plain HTTP server, each on a connection of its own.
class Fetcher {
 public:
  using Callback = std::function<void(Answer)>;

  Fetcher(net::Loop& loop, const config::Address& address, net::Seconds timeout);
  ~Fetcher();

  void fetch(std::string_view method, std::string_view path, std::string_view token, Callback on_answer);

 private:
  class Visit;

  net::Origin origin_;
  net::Pool pool_;
  net::Seconds timeout_;
  std::unordered_map<Visit*, std::unique_ptr<Visit>> visits_;
};

// Asks a running proxy's admin port, and throws if it cannot be reached.
struct AdminOptions;
Answer ask_admin(const AdminOptions& options, std::string_view method, std::string_view path);

}  // namespace penstock::cli
