#pragma once

#include "pacing/wait_queue.h"

namespace penstock::pacing {

// Says how soon a call could be served at the very best, so that a hopeless one is refused without waiting.
class Forecast {
 public:
  struct Outlook {
    Seconds wait = 0;  // `never` if no wait will do
    Reason reason = Reason::none;
  };

  explicit Forecast(KeyPool& pool) : pool_(pool) {}

  // Whether `calls` calls of this lane, the last being `ask`, can go by `by`.
  bool fits(Seconds now, Seconds by, const Lane& lane, const Ask& ask, double calls);
  // By `line_ends` the calls ahead will have given up.
  Outlook outlook(Seconds now, const Lane& lane, const Ask& ask, double calls, Seconds line_ends = never);

  // A look at a large pool takes time, so only so many keys are looked at each second.
  bool affordable(Seconds now) const { return busy_until_ < now + 0.25; }

 private:
  double least_capacity(Seconds now, Seconds by, const Ask& ask);
  Outlook first_opening(Seconds now, const Lane& lane, const Ask& ask);
  Wait longest_wait(Seconds now, const Ask& ask);
  void count_work(Seconds now, std::size_t keys);

  KeyPool& pool_;
  std::vector<Stop> stops_;
  Seconds busy_until_ = -never;
};

}  // namespace penstock::pacing
