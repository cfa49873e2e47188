#pragma once

#include <mutex>
#include <span>
#include <unordered_set>

#include "net/loop.h"
#include "pacing/retry.h"
#include "pacing/scheduler.h"
#include "state/saver.h"
#include "state/store_link.h"
#include "telemetry/counters.h"
#include "telemetry/log.h"

namespace penstock::proxy {

using pacing::Seconds;

// A call's place in an upstream's scheduler. A decision made on another thread is posted to its own.
struct Ticket : pacing::Call, std::enable_shared_from_this<Ticket> {
  net::Loop* loop = nullptr;
  std::function<void()> on_decided;
  std::uint64_t round = 0;  // a decision that arrives after the call has finished belongs to an earlier round
};

// What all threads share about one upstream, behind its one lock: the scheduler, the pins and the retry budget.
// It outlives reloads.
class Upstream final : public state::Saver::Source, state::StoreLink::Source {
 public:
  // `home` runs its timer and its link to the store.
  Upstream(std::string name, net::Loop& home, std::size_t threads, state::Saver* saver,
           const std::optional<config::Store>& store, telemetry::Log& log);

  void configure(pacing::Policy policy);
  void restore(state::Batch stored, bool crashed);

  // Returns the call's state; if that is neither granted nor refused, `on_decided` follows.
  pacing::Call::State submit(Seconds now, Ticket& ticket);
  void written(Seconds now, Ticket& ticket, Seconds round_trip);
  void answered(Seconds now, Ticket& ticket, const pacing::Feedback& feedback);
  void finish(Seconds now, Ticket& ticket, const std::optional<pacing::Usage>& usage);
  void failed_midway(Seconds now, Ticket& ticket);
  void convict(Seconds now, std::uint64_t key);
  bool may_retry(Seconds now);

  // The account that made the first of these that is known, or 0.
  std::uint64_t owner_of(std::span<const std::uint64_t> names);
  bool has_pins() const { return has_pins_.load(std::memory_order_relaxed); }
  void remember(state::Pin pin);
  bool is_shared() const { return link_ != nullptr; }
  // Another replica may have just made one of these. Returns whether the store is being asked.
  bool ask_about(Seconds now, std::span<const std::uint64_t> names);
  // The store has answered all that was asked about by then, or is away.
  bool has_answers(Seconds asked_at);
  // The session's key, or `account` if that is given and the key is not one of its own.
  std::uint64_t key_for_session(Seconds now, std::uint64_t session, std::uint64_t account);

  pacing::Report report();
  // Why the store cannot be used, or nothing.
  std::string store_failure();
  // On the home loop.
  void leave_store(std::function<void()> on_left) { link_->leave(std::move(on_left)); }
  void set_paused(bool paused);
  bool set_key_disabled(std::string_view name, bool disabled);

  const std::string& name() const { return name_; }
  // The calls that clients got this status for.
  std::uint64_t count_of(int status) const;
  std::vector<telemetry::Counters> counters;  // one for each thread

 private:
  class Turn;

  state::Batch collect(bool last) override;
  void saved(bool succeeded) override;
  pacing::Statement statement(bool leaving, std::vector<state::Pin>& pins) override;
  void heard(const state::StoreNews& news) override;
  void missed(const std::string& why) override;
  void follow_up();
  void log_changes();
  void set_timers();

  const std::string name_;
  net::Loop& home_;
  net::Timer timer_;
  state::Saver* saver_;
  std::unique_ptr<state::StoreLink> link_;
  const std::optional<config::Store>& store_;
  telemetry::Log& log_;
  std::atomic<bool> has_pins_ = false;

  std::mutex mutex_;
  pacing::Scheduler scheduler_;
  state::Pins pins_;
  pacing::RetryBudget retries_;
  Seconds now_ = 0;
  Seconds wall_read_at_ = -pacing::never;
  Seconds poll_at_ = pacing::never;
  bool save_requested_ = false;
  Seconds sync_at_ = pacing::never;
  Seconds stated_at_ = -pacing::never;
  Seconds news_as_of_ = -pacing::never;
  Seconds news_wanted_as_of_ = -pacing::never;
  std::unordered_set<std::uint64_t> asked_about_;
  std::string store_failure_;
};

// A key's state in one word, for logs, metrics and status.
std::string_view state_name(pacing::Reason held_by);

}  // namespace penstock::proxy
