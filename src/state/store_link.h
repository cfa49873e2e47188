#pragma once

#include <functional>

#include "state/redis_client.h"
#include "state/store_format.h"

namespace penstock::state {

// Carries one upstream's statements to the shared store, one at a time, and brings back the news.
// It belongs to its loop's thread.
class StoreLink {
 public:
  class Source {
   public:
    virtual pacing::Statement statement(bool leaving, std::vector<Pin>& pins) = 0;
    virtual void heard(const StoreNews& news) = 0;
    virtual void missed(const std::string& why) = 0;

   protected:
    ~Source() = default;
  };

  StoreLink(net::Loop& loop, const config::Store& settings, const std::string& upstream, Source& source);

  void sync_at(net::Seconds when) { timer_.set(when); }
  // Gives back every lease, and calls back whether or not the store heard.
  void leave(std::function<void()> on_left);

 private:
  void sync();

  Source& source_;
  StoreFormat format_;
  RedisClient client_;
  net::Timer timer_;
  std::vector<Pin> pins_;  // until the store has them
  bool busy_ = false;
  bool has_left_ = false;
  std::function<void()> on_left_;
};

}  // namespace penstock::state
