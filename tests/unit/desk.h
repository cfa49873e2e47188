#pragma once

#include <deque>

#include "fixtures.h"
#include "pacing/scheduler.h"
#include "proxy/route_builder.h"

namespace penstock::fixtures {

inline pacing::Policy policy(const std::string& settings) {
  auto all = std::make_shared<config::Settings>();
  all->upstreams.push_back(std::make_shared<config::Upstream>(upstream(settings)));
  return proxy::RouteBuilder().plan(all).policies.front();
}

// One scheduler in virtual time, driven by hand.
class Desk {
 public:
  using Call = pacing::Call;

  explicit Desk(const std::string& settings) { scheduler.configure(0, policy(settings)); }

  Call& submit(Call::Request request = {.patience = 1e6}) {
    Call& call = calls_.emplace_back();
    call.request = request;
    scheduler.submit(now, call);
    return call;
  }

  void answer(Call& call, const pacing::Feedback& feedback = {}, std::optional<pacing::Usage> usage = {}) {
    ASSERT_EQ(call.state, Call::State::granted);
    scheduler.answered(now, call, feedback);
    scheduler.finish(now, call, usage);
  }

  // Makes calls that do not wait, until one is refused.
  int spend_all(Call::Request request = {}) {
    for (int served = 0;; ++served) {
      Call& call = submit(request);
      if (call.state == Call::State::refused) return served;
      answer(call);
    }
  }

  void run_until(pacing::Seconds end) {
    while (scheduler.next_poll() <= end) scheduler.poll(now = std::max(now, scheduler.next_poll()));
    scheduler.poll(now = end);
  }

  pacing::Seconds now = 0;

 private:
  std::deque<Call> calls_;

 public:
  pacing::Scheduler scheduler;
};

}  // namespace penstock::fixtures
