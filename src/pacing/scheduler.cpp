#include "pacing/scheduler.h"

#include <algorithm>
#include <utility>

namespace penstock::pacing {
namespace {

constexpr Seconds review_gap = 0.1;
constexpr Seconds notable_cooling = 2;
constexpr Seconds longest_cooling = 40 * 86400;

}  // namespace

void Scheduler::configure(Seconds now, Policy policy) {
  const auto waiting = queue_.take_all();
  journal_.note_moves(pool_.configure(now, std::move(policy)));
  journal_.adopt(now);
  requeue(now, waiting);
}

void Scheduler::set_wall_offset(Seconds now, Seconds offset) {
  const Seconds step = offset - std::exchange(pool_.surroundings.wall_offset, offset);
  if (std::abs(step) > 1) requeue(now, queue_.take_all());
}

// Forgets which keys were blocked, and lines the calls up again.
void Scheduler::requeue(Seconds now, const std::vector<std::pair<Call*, Seconds>>& waiting) {
  matcher_.reset();
  for (const auto& [call, deadline] : waiting) {
    call->request.again = false;
    queue_.push(queue_.lane_for(call->request, pool_), *call, deadline);
  }
  review_at_ = now;
  poll(now);
}

Ask Scheduler::ask_for(const Call& call) const {
  const Call::Request& request = call.request;
  return {request.cost, request.priority == Priority::low ? pool_.policy().reserve : 0, request.patience <= 0,
          std::min(mean_tokens_, request.cost.tokens) / 2};
}

void Scheduler::submit(Seconds now, Call& call) {
  call.was_written = call.was_answered = false;
  // Asking the store for a lease is not waiting for the limit.
  if (pool_.policy().shared) call.request.patience = std::max(call.request.patience, Ledger::heartbeat);
  poll(now);
  const bool new_scope = !pool_.make_room(now) && !pool_.knows(call.request.model, call.request.resource);
  if (new_scope) return refuse(call, {1, Reason::too_many_scopes});

  Lane& lane = queue_.lane_for(call.request, pool_);
  // Whatever still waits after the poll is blocked, so a call of another kind overtakes nothing that could go.
  const bool tried = lane.calls.empty();
  if (tried && matcher_.try_permit(now, lane, call, ask_for(call))) {
    grant(now, call);
  } else {
    admit(now, lane, call);
  }
  if (tried && call.state != Call::State::waiting && !lane.claims.empty()) matcher_.drop_claims(lane, true);
  if (call.state != Call::State::waiting && queue_.size() == 0) return;
  dispatch(now);
  std::erase(decided, &call);
}

void Scheduler::admit(Seconds now, Lane& lane, Call& call) {
  const Ask ask = ask_for(call);
  const double place = call.request.again ? 1 : static_cast<double>(queue_.ahead_in(lane) + 1);
  const Seconds deadline = now + call.request.patience;
  const bool full = queue_.size() >= pool_.policy().max_queue && !call.request.again;
  const bool affordable = forecast_.affordable(now);
  const bool hopeless = affordable ? !forecast_.fits(now, deadline, lane, ask, place)
                                   : lane.hopeless_until > deadline && now < lane.hopeless_at + 1;
  if (!full && !hopeless && !ask.impatient) {
    if (call.request.again) matcher_.drop_claims(lane, true);
    queue_.push(lane, call, deadline);
    return queue_.activate(lane);
  }

  if (affordable) {
    const Forecast::Outlook outlook = forecast_.outlook(now, lane, ask, place, queue_.last_deadline());
    if (outlook.wait == never) return refuse(call, outlook);
    lane.hopeless_at = now;
    lane.hopeless_until = now + outlook.wait;
    lane.hopeless_for = outlook.reason;
  }
  const Reason reason = lane.hopeless_for == Reason::none ? matcher_.last_reason() : lane.hopeless_for;
  refuse(call, {std::max(0.0, lane.hopeless_until - now), full && !hopeless ? Reason::queue_full : reason});
}

void Scheduler::grant(Seconds now, Call& call) {
  if (pool_.policy().shared) {
    for (const Hold& hold : call.holds) hold.gate->teach(pool_.lessons);
  }
  call.state = !pool_.policy().durable || journal_.cover(now, call) ? Call::State::granted : Call::State::saving;
}

void Scheduler::refuse(Call& call, Forecast::Outlook outlook) {
  call.state = Call::State::refused;
  call.refusal = outlook.reason;
  call.retry_after = outlook.wait;
}

// Refuses a call that is in the queue.
void Scheduler::turn_away(Seconds now, Call& call) {
  const Lane& lane = *call.lane;
  Forecast::Outlook outlook{1, matcher_.last_reason()};
  if (forecast_.affordable(now)) {
    outlook = forecast_.outlook(now, lane, ask_for(call), 1);
    if (outlook.reason == Reason::none) outlook.reason = matcher_.last_reason();
  }
  dequeue(call, 0);
  refuse(call, outlook);
  decided.push_back(&call);
}

void Scheduler::dequeue(Call& call, double share) {
  Lane& lane = *call.lane;
  const bool was_first = lane.calls.front() == &call;
  queue_.remove(call, share);
  if (was_first) matcher_.drop_claims(lane, share == 0 || lane.calls.empty());
}

void Scheduler::dispatch(Seconds now) {
  while (Lane* lane = queue_.first_active()) {
    if (matcher_.exhausted(lane->rank.priority)) return;
    Call& call = *lane->calls.front();
    const Ask ask = ask_for(call);
    if (matcher_.try_permit(now, *lane, call, ask)) {
      // Where tokens are what is short, shares are counted in tokens.
      mean_estimate_ += (ask.cost.tokens - mean_estimate_) / (mean_estimate_ == 0 ? 1 : 64);
      dequeue(call, matcher_.short_of_tokens() && ask.cost.tokens > 0 ? ask.cost.tokens / mean_estimate_ : 1);
      grant(now, call);
      if (call.state == Call::State::granted) decided.push_back(&call);
    } else if (matcher_.met_too_large() && !forecast_.fits(now, call.deadline->first, *lane, ask, 1)) {
      turn_away(now, call);
    } else if (!matcher_.exhausted(lane->rank.priority)) {
      queue_.sleep(*lane, matcher_.depends_on_pool(*lane));
    }
  }
}

void Scheduler::poll(Seconds now) {
  matcher_.wake_due(now);
  if (queue_.size() == 0) return;
  queue_.wake_due(now);
  dispatch(now);
  if (now + epsilon >= review_at_) review(now);
  while (Call* call = queue_.first_expired(now)) turn_away(now, *call);
  dispatch(now);
}

void Scheduler::plan_review(Seconds now) {
  review_at_ = std::min(review_at_, std::max(now, reviewed_at_ + review_gap));
}

// Refuses the waiting calls that can no longer be served in time.
void Scheduler::review(Seconds now) {
  review_at_ = never;
  reviewed_at_ = now;
  for (Lane* lane : queue_.busy_lanes()) {
    if (!forecast_.affordable(now)) break;
    Ask smallest = ask_for(*lane->calls.front());
    smallest.cost = {};
    if (forecast_.fits(now, std::max(now, lane->soonest_deadline), *lane, smallest, 1)) continue;
    const Forecast::Outlook outlook = forecast_.outlook(now, *lane, smallest, 1);
    const bool out_for_good = !forecast_.fits(now, now + outlook.wait + 1, *lane, smallest, 1);
    lane->soonest_deadline = never;
    for (Call* call : std::vector(lane->calls.begin(), lane->calls.end())) {
      if (!out_for_good && call->deadline->first + epsilon >= now + outlook.wait) {
        lane->soonest_deadline = std::min(lane->soonest_deadline, call->deadline->first);
        continue;
      }
      dequeue(*call, 0);
      refuse(*call, outlook);
      decided.push_back(call);
    }
  }
}

Seconds Scheduler::next_poll() const {
  return queue_.size() == 0 ? never : std::min({queue_.next_event(), matcher_.next_alarm(), review_at_});
}

void Scheduler::written(Seconds now, Call& call) {
  if (call.state != Call::State::granted || std::exchange(call.was_written, true)) return;
  for (Hold& hold : call.holds) {
    hold.gate->written(now, hold);
    matcher_.gate_changed(*hold.gate);
  }
  if (queue_.size() > 0) poll(now);
}

void Scheduler::answered(Seconds now, Call& call, const Feedback& feedback) {
  if (call.state != Call::State::granted || std::exchange(call.was_answered, true)) return;
  // A connection that failed before any byte was sent teaches only the service window.
  const bool sent = call.was_written || feedback.verdict != Verdict::failed;
  if (sent && !call.was_written) written(now, call);
  ++call.key->standing->attempts[static_cast<std::size_t>(feedback.verdict)];
  if (feedback.verdict != Verdict::ok) blame(now, call, feedback);
  for (Hold& hold : call.holds) {
    if (!sent && hold.gate != pool_.service_window) continue;
    Standing* sidelined = hold.gate->as_standing();
    const bool was_sidelined = sidelined != nullptr && sidelined->strikes() > 0;
    hold.gate->answered(now, hold, feedback);
    if (was_sidelined && sidelined->strikes() == 0) standing_changed(now, *sidelined, call.key.get());
    matcher_.gate_changed(*hold.gate);
  }
  if (pool_.policy().shared) share_news(now, call, feedback);
  if ((feedback.quota_used || feedback.quota_left) && pool_.policy().durable) journal_.note_charges(now, call);
  if (queue_.size() == 0) return;
  plan_review(now);
  poll(now);
}

void Scheduler::failed_midway(Seconds now, Call& call) {
  ++call.key->standing->attempts[static_cast<std::size_t>(Verdict::overloaded)];
  for (Hold& hold : call.holds) {
    if (dynamic_cast<ServiceWindow*>(hold.gate.get()) != nullptr) hold.gate->answered(now, hold, {Verdict::overloaded});
  }
}

void Scheduler::blame(Seconds now, Call& call, const Feedback& feedback) {
  const Subject subject = Subject::of(call.request.model, call.request.resource);
  const Seconds until = now + std::min(feedback.wait.value_or(0), longest_cooling);
  if (feedback.verdict == Verdict::overloaded && until > now) {
    Standing& service = pool_.service_standing_for(subject, until);
    service.cool(until, Reason::cooling);
    if (pool_.policy().shared || (until - now >= notable_cooling && !service.disabled)) journal_.note(service);
  }
  const bool about_credentials = feedback.verdict != Verdict::throttled;
  if (feedback.blame == Blame::request) return;
  if (!is_refusal(feedback.verdict) || feedback.unsure || (about_credentials && !pool_.policy().own_keys)) return;
  // A bucket has room for one call long before it is full, and its meter knows when.
  if (!about_credentials && (until <= now || feedback.wait_is_reset)) return;

  const bool dead = feedback.verdict == Verdict::key_invalid;
  Standing& standing = pool_.standing_for(*call.key, dead ? Blame::key : feedback.blame, subject);
  const bool was_out = standing.reason(now) != Reason::none;
  if (!dead && until > now) {
    standing.cool(until, about_credentials ? Reason::spent : Reason::cooling);
  } else {
    standing.sideline(now, dead ? Reason::invalid : Reason::spent);
  }
  if (pool_.policy().shared) journal_.note(standing);
  if (was_out || (!about_credentials && until - now < notable_cooling)) return;
  const bool partial = !dead && feedback.blame == Blame::partition && pool_.policy().learn_by != By::nothing;
  standing_changed(now, standing, call.key.get(), partial ? subject.by(pool_.policy().learn_by).text : "");
}

void Scheduler::standing_changed(Seconds now, Standing& standing, const Key* key, std::string_view partition) {
  journal_.note(standing);
  matcher_.gate_changed(standing);
  review_at_ = now;
  if (key != nullptr)
    changes.push_back({key->spec.name, std::string(partition), standing.reason(now), standing.until() - now});
}

void Scheduler::release(Seconds now, Call& call, const std::optional<Usage>& usage) {
  if (call.was_written && !call.was_answered) {
    static const Feedback abandoned{Verdict::client_error};
    for (Hold& hold : call.holds) hold.gate->answered(now, hold, abandoned);
  }
  for (Hold& hold : call.holds) {
    hold.gate->finished(now, hold, call.was_written, usage);
    matcher_.gate_changed(*hold.gate);
  }
  if (call.was_written && call.request.cost.tokens > 0) {
    mean_tokens_ += ((usage ? usage->input + usage->output : call.request.cost.tokens) - mean_tokens_) / 8;
  }
  if (usage && pool_.policy().durable) journal_.note_charges(now, call);
  call.holds.clear();
  call.key.reset();
}

void Scheduler::finish(Seconds now, Call& call, const std::optional<Usage>& usage) {
  if (call.state == Call::State::waiting) dequeue(call, 0);
  if (call.state == Call::State::saving) journal_.withdraw(call);
  release(now, call, usage);
  call.state = Call::State::idle;
  if (queue_.size() > 0) poll(now);
}

void Scheduler::saved(Seconds now, bool succeeded) {
  for (Call* call : journal_.saved(succeeded)) {
    call->state = Call::State::granted;
    if (!succeeded) {
      release(now, *call, {});
      refuse(*call, {1, Reason::state_unavailable});
    }
    decided.push_back(call);
  }
  poll(now);
}

void Scheduler::convict(Seconds now, std::uint64_t key) {
  const KeyRange range = pool_.range_of(key);
  if (range.end == 0) return;
  const Key& guilty = *pool_.keys[range.begin];
  if (guilty.standing->reason(now) == Reason::invalid) return;
  guilty.standing->sideline(now, Reason::invalid);
  standing_changed(now, *guilty.standing, &guilty);
}

std::uint64_t Scheduler::key_for_session(Seconds now, std::uint64_t session, std::uint64_t current) {
  const auto usable = [&](const Key& key) {
    return key.standing->reason(now) < Reason::spent && pool_.groups[key.group].standing->reason(now) < Reason::spent;
  };
  if (const KeyRange range = pool_.range_of(current); range.end != 0 && usable(*pool_.keys[range.begin]))
    return current;
  // Two replicas that meet a new session at once must choose alike.
  if (pool_.policy().shared) session_cursor_ = static_cast<std::uint32_t>(session >> 33);
  for (std::uint32_t tried = 0; tried < pool_.size(); ++tried) {
    const Key& key = *pool_.keys[session_cursor_++ % pool_.size()];
    if (usable(key)) return key.id;
  }
  return current;
}

std::uint64_t Scheduler::account_of(std::uint64_t key) const {
  const KeyRange range = pool_.range_of(key);
  return range.end == 0 ? 0 : pool_.keys[range.begin]->account;
}

bool Scheduler::set_key_disabled(Seconds now, std::string_view name, bool disabled) {
  const auto key =
      std::ranges::find(pool_.keys, name, [](const auto& each) { return std::string_view(each->spec.name); });
  if (key == pool_.keys.end()) return false;
  Standing& standing = *(*key)->standing;
  standing.disabled = disabled;
  if (!disabled) {
    // An operator who enables a key has mended whatever was wrong with it.
    Standing& account = *pool_.groups[(*key)->group].standing;
    standing.forgive();
    account.forgive();
    standing_changed(now, account, nullptr);
  }
  standing_changed(now, standing, key->get());
  poll(now);
  return true;
}

void Scheduler::set_paused(Seconds now, bool paused) {
  pool_.service_standing->disabled = paused;
  matcher_.gate_changed(*pool_.service_standing);
  if (pool_.policy().shared) journal_.note(*pool_.service_standing);
  poll(now);
}

Report Scheduler::report(Seconds now) {
  Report report = report_on(pool_, now);
  report.queued = queue_.size();
  if (report.queued > 0) report.holding = report.paused ? Reason::disabled : matcher_.last_reason();
  return report;
}

}  // namespace penstock::pacing
