#pragma once

#include <map>

#include "config/settings.h"
#include "state/redis_connection.h"

namespace penstock::state {

// Runs one script, one run at a time, on whichever server is master of its keys: a lone server, the one that a
// Sentinel names, or a node of a cluster. After a failure it starts again from the next address that it knows.
class RedisClient {
 public:
  // With a failure, `text` says why. The script may have run all the same.
  using Callback = std::function<void(bool succeeded, const std::string& text)>;

  RedisClient(net::Loop& loop, config::Store settings, std::string_view script, std::vector<std::string> keys);

  void run(std::string argument, net::Seconds timeout, Callback on_done);

 private:
  using Reply = RedisConnection::Reply;
  struct Server {
    Server(net::Loop& loop, net::Origin its_origin) : origin(std::move(its_origin)), pool(loop, origin) {}
    net::Origin origin;
    net::Pool pool;
  };

  void open(const config::Address& address);
  void ask_sentinel();
  void open_master(const config::Address& address);
  void learn_nodes(const Reply& slots);
  void evaluate(bool by_hash);
  void fail(const std::string& why);

  net::Loop& loop_;
  config::Store settings_;
  std::string_view script_;
  std::string script_hash_;
  std::vector<std::string> keys_;
  std::vector<config::Address> addresses_;  // those given, and then a cluster's others
  std::size_t next_address_ = 0;
  std::map<std::string, Server> servers_;
  config::Address current_;
  std::unique_ptr<RedisConnection> connection_;
  std::string argument_;
  net::Seconds timeout_ = 0;
  Callback on_done_;
  bool was_lost_ = false;
  net::Timer deadline_;
};

}  // namespace penstock::state
