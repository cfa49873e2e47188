#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "net/dial.h"

struct redisReader;

namespace penstock::state {

// One connection to a Redis server: hiredis's formatter and reader, over our own streams.
// Either callback may destroy it.
class RedisConnection final : net::Stream::Handler {
 public:
  struct Reply {
    bool is_error = false;
    std::string text;  // of a number too
    std::vector<Reply> items;
  };
  using OnReply = std::function<void(const Reply&)>;
  using OnLoss = std::function<void(const std::string& why)>;

  RedisConnection(net::Pool& pool, net::Seconds timeout, OnLoss on_loss);
  ~RedisConnection();

  // Commands may be given at once, and are answered in order.
  void send(const std::vector<std::string_view>& words, OnReply on_reply);

 private:
  void on_readable(net::Stream& stream) override;
  void lose(const std::string& why) { std::exchange(on_loss_, {})(why); }

  OnLoss on_loss_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  std::deque<OnReply> awaited_;
  std::string unsent_;
  std::size_t unparsed_bytes_ = 0;
  std::unique_ptr<net::Stream> stream_;
  net::Dial dial_;
};

}  // namespace penstock::state
