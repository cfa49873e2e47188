#include "proxy/upstream.h"

#include <utility>

#include "proxy/problem.h"
#include "proxy/turn.h"

namespace penstock::proxy {

using pacing::Reason;

std::string_view state_name(Reason held_by) {
  switch (held_by) {
    case Reason::none: return "active";
    case Reason::spent: return "exhausted";
    case Reason::invalid: return "invalid";
    case Reason::disabled: return "disabled";
    default: return "cooling";
  }
}

Upstream::Upstream(std::string name, net::Loop& home, std::size_t threads, state::Saver* saver,
                   const std::optional<config::Store>& store, telemetry::Log& log)
    : counters(threads),
      name_(std::move(name)),
      home_(home),
      timer_(home,
             [this] {
               const Turn turn(*this);
               poll_at_ = pacing::never;
               scheduler_.poll(turn.now);
             }),
      saver_(saver),
      store_(store),
      log_(log) {
  if (!store) return;
  link_ = std::make_unique<state::StoreLink>(home, *store, name_, static_cast<state::StoreLink::Source&>(*this));
  scheduler_.ledger().seed(std::random_device()());
}

void Upstream::follow_up() {
  for (pacing::Call* call : scheduler_.decided) {
    auto& ticket = static_cast<Ticket&>(*call);
    ticket.loop->post([kept = ticket.shared_from_this(), round = ticket.round] {
      if (kept->round == round) kept->on_decided();
    });
  }
  scheduler_.decided.clear();
  if (!scheduler_.changes.empty()) log_changes();
  if (link_ && !pins_.unsaved.empty()) scheduler_.ledger().sync_by(now_);
  if (scheduler_.next_poll() < poll_at_ || (link_ && scheduler_.next_sync() < sync_at_)) set_timers();
  if (saver_ == nullptr) {
    if (!link_) pins_.unsaved.clear();
  } else if (!save_requested_ && (scheduler_.journal().has_news() || !pins_.unsaved.empty())) {
    save_requested_ = true;
    saver_->notify(*this);
  }
}

void Upstream::set_timers() {
  poll_at_ = std::min(poll_at_, scheduler_.next_poll());
  if (link_) sync_at_ = std::min(sync_at_, scheduler_.next_sync());
  const auto set = [this] {
    timer_.set(poll_at_);
    if (link_) link_->sync_at(sync_at_);
  };
  if (home_.is_current()) return set();
  home_.post([this, set] {
    const std::lock_guard lock(mutex_);
    set();
  });
}

void Upstream::log_changes() {
  using Level = telemetry::Log::Level;
  for (const auto& change : std::exchange(scheduler_.changes, {})) {
    const bool active = change.held_by == Reason::none;
    const bool timed = !active && change.held_by != Reason::disabled;
    log_.write(active || change.held_by == Reason::cooling ? Level::info : Level::warning, "key state changed",
               {{"upstream", name_},
                {"key", change.key},
                {"state", state_name(change.held_by)},
                {"only", change.partition},
                {"for", timed ? http::format_duration(change.held_for) : ""},
                {"why", active ? "" : explain(change.held_by)}});
  }
}

void Upstream::configure(pacing::Policy policy) {
  policy.durable = saver_ != nullptr;
  policy.shared = is_shared();
  if (store_) std::tie(policy.grace, policy.is_strict) = std::pair(store_->grace, store_->is_strict);
  const Turn turn(*this);
  scheduler_.configure(turn.now, std::move(policy));
}

void Upstream::restore(state::Batch stored, bool crashed) {
  const Turn turn(*this);
  scheduler_.journal().restore(turn.now, std::move(stored.records), crashed);
  for (const state::Pin& pin : stored.pins) pins_.recall(pin);
  has_pins_ = !pins_.empty();
}

pacing::Call::State Upstream::submit(Seconds now, Ticket& ticket) {
  const Turn turn(*this, now);
  scheduler_.submit(turn.now, ticket);
  return ticket.state;
}

void Upstream::written(Seconds now, Ticket& ticket, Seconds round_trip) {
  const Turn turn(*this, now);
  if (round_trip > 0) scheduler_.set_round_trip(round_trip);
  scheduler_.written(turn.now, ticket);
}

void Upstream::answered(Seconds now, Ticket& ticket, const pacing::Feedback& feedback) {
  const Turn turn(*this, now);
  if (feedback.verdict == pacing::Verdict::ok) retries_.on_success();
  scheduler_.answered(turn.now, ticket, feedback);
}

void Upstream::finish(Seconds now, Ticket& ticket, const std::optional<pacing::Usage>& usage) {
  const Turn turn(*this, now);
  std::erase(scheduler_.decided, &ticket);
  ++ticket.round;
  scheduler_.finish(turn.now, ticket, usage);
}

void Upstream::failed_midway(Seconds now, Ticket& ticket) {
  const Turn turn(*this, now);
  scheduler_.failed_midway(turn.now, ticket);
}

void Upstream::convict(Seconds now, std::uint64_t key) {
  const Turn turn(*this, now);
  scheduler_.convict(turn.now, key);
}

bool Upstream::may_retry(Seconds now) {
  const Turn turn(*this, now);
  return retries_.try_spend(turn.now);
}

std::uint64_t Upstream::owner_of(std::span<const std::uint64_t> names) {
  const Turn turn(*this, 0);
  for (const std::uint64_t name : names) {
    if (const std::uint64_t owner = pins_.owner_of(name); owner != 0) return owner;
  }
  return 0;
}

void Upstream::remember(state::Pin pin) {
  const Turn turn(*this, 0);
  pins_.remember(pin);
  has_pins_ = true;
}

std::uint64_t Upstream::key_for_session(Seconds now, std::uint64_t session, std::uint64_t account) {
  const Turn turn(*this, now);
  const std::uint64_t key = scheduler_.key_for_session(turn.now, session, pins_.owner_of(session));
  if (key != 0) pins_.remember({session, key});
  return account == 0 || scheduler_.account_of(key) == account ? key : account;
}

std::uint64_t Upstream::count_of(int status) const {
  std::uint64_t total = 0;
  for (const auto& each : counters) total += each.by_status[static_cast<std::size_t>(status)].get();
  return total;
}

pacing::Report Upstream::report() {
  const Turn turn(*this);
  return scheduler_.report(turn.now);
}

void Upstream::set_paused(bool paused) {
  const Turn turn(*this);
  scheduler_.set_paused(turn.now, paused);
  log_.write(telemetry::Log::Level::info, paused ? "upstream paused" : "upstream resumed", {{"upstream", name_}});
}

bool Upstream::set_key_disabled(std::string_view name, bool disabled) {
  const Turn turn(*this);
  return scheduler_.set_key_disabled(turn.now, name, disabled);
}

state::Batch Upstream::collect(bool last) {
  const Turn turn(*this);
  save_requested_ = false;
  return {name_, scheduler_.journal().collect(turn.now, last), std::exchange(pins_.unsaved, {})};
}

void Upstream::saved(bool succeeded) {
  const Turn turn(*this);
  scheduler_.saved(turn.now, succeeded);
}

}  // namespace penstock::proxy
