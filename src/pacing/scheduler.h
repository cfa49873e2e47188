#pragma once

#include "pacing/forecast.h"
#include "pacing/journal.h"
#include "pacing/ledger.h"
#include "pacing/matcher.h"
#include "pacing/report.h"

namespace penstock::pacing {

// Decides when each call to one upstream may go, and on which key.
//
// It does no I/O and reads no clock. Its caller holds one lock around it, never lets `now` run backwards, and after
// each method takes what is in `decided` and `changes` and calls `poll` no later than `next_poll`.
//
// A granted call reports `written` and `answered` if it gets that far, and always `finish`.
class Scheduler {
 public:
  struct KeyChange {
    std::string key;
    std::string partition;
    Reason held_by = Reason::none;
    Seconds held_for = 0;
  };

  Scheduler() = default;
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;

  void configure(Seconds now, Policy policy);
  void set_wall_offset(Seconds now, Seconds offset);
  void set_round_trip(Seconds round_trip) { pool_.surroundings.round_trip = round_trip; }

  // Leaves the call granted or refused, or else it will appear in `decided`.
  void submit(Seconds now, Call& call);
  void written(Seconds now, Call& call);
  void answered(Seconds now, Call& call, const Feedback& feedback);
  // A stream that began well has reported that the service is overloaded.
  void failed_midway(Seconds now, Call& call);
  // Ends a call in any state, and gives back all that it holds.
  void finish(Seconds now, Call& call, const std::optional<Usage>& usage = {});
  void poll(Seconds now);
  Seconds next_poll() const;

  // Another key has served the call that this one rejected.
  void convict(Seconds now, std::uint64_t key);
  // A key in good standing for a session: `current` if it is one, else the next in turn.
  std::uint64_t key_for_session(Seconds now, std::uint64_t session, std::uint64_t current);
  std::uint64_t account_of(std::uint64_t key) const;
  bool set_key_disabled(Seconds now, std::string_view name, bool disabled);
  void set_paused(Seconds now, bool paused);
  Report report(Seconds now);

  Journal& journal() { return journal_; }
  void saved(Seconds now, bool succeeded);

  Ledger& ledger() { return ledger_; }
  Seconds next_sync() { return ledger_.next_sync(queue_.size() > 0); }
  Statement statement(Seconds now, bool leaving) { return ledger_.collect(now, queue_.size(), leaving); }
  // The shared store's reply to the last statement, if it gave one.
  void heard(Seconds now, const StoreReply* reply);

  std::vector<Call*> decided;
  std::vector<KeyChange> changes;

 private:
  Ask ask_for(const Call& call) const;
  void admit(Seconds now, Lane& lane, Call& call);
  void grant(Seconds now, Call& call);
  void refuse(Call& call, Forecast::Outlook outlook);
  void turn_away(Seconds now, Call& call);
  void dequeue(Call& call, double share);
  void dispatch(Seconds now);
  void plan_review(Seconds now);
  void review(Seconds now);
  void requeue(Seconds now, const std::vector<std::pair<Call*, Seconds>>& waiting);
  void release(Seconds now, Call& call, const std::optional<Usage>& usage);
  void blame(Seconds now, Call& call, const Feedback& feedback);
  void share_news(Seconds now, Call& call, const Feedback& feedback);
  void adopt(Seconds now, const Record& record);
  void standing_changed(Seconds now, Standing& standing, const Key* key, std::string_view partition = {});

  KeyPool pool_;
  WaitQueue queue_;
  Matcher matcher_{pool_, queue_};
  Forecast forecast_{pool_};
  Journal journal_{pool_};
  Ledger ledger_{pool_, journal_};

  std::uint32_t session_cursor_ = 0;
  Seconds review_at_ = never;  // news may have made some waits hopeless
  Seconds reviewed_at_ = -never;
  double mean_estimate_ = 0;
  double mean_tokens_ = 0;  // as settled
};

}  // namespace penstock::pacing
