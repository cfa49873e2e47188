#include <fmt/format.h>

#include "proxy/connection.h"
#include "proxy/exchange.h"
#include "proxy/worker.h"

namespace penstock::proxy {

using pacing::Verdict;
using State = pacing::Call::State;

void Exchange::queue() {
  call_.phase = Phase::queued;
  call_.since = loop_.now();
  call_.has_ticket = true;
  connection_->timer.cancel();
  ticket_->request.patience = std::max(0.0, request_.max_wait - call_.waited);
  const State state = upstream().submit(loop_.now(), *ticket_);
  if (state == State::granted || state == State::refused) on_decided();
}

void Exchange::note_wait() { call_.waited += loop_.now() - call_.since; }

void Exchange::on_decided() {
  note_wait();
  if (ticket_->state == State::refused) return refuse();
  if (!wants_input() && connection_->stream.has_hung_up()) return conclude(499, "client");
  call_.has_permit = true;
  call_.is_sent = false;
  call_.phase = Phase::sending;
  call_.since = loop_.now();
  ++call_.attempts;
  if (routes_->settings->log.access) key_name_ = ticket_->key->spec.name;
  attempt_.start(worker_.pool_for(*target().origin), *routes_, request_, target(), call_.body_complete);
}

void Exchange::refuse() {
  if (call_.last_is_final && !last_answer_.empty()) {
    loop_.output.append(std::string_view(last_answer_).substr(0, call_.last_head_size));
    stamp().write(loop_.output);
    loop_.output.append(std::string_view(last_answer_).substr(call_.last_head_size));
    return conclude(call_.last_status, "upstream");
  }
  Problem problem = refusal(settings().name, ticket_->refusal, ticket_->retry_after, request_.max_wait);
  if (!last_words_.empty()) problem.message += " Its last answer: " + last_words_;
  answer(problem);
}

void Exchange::release_permit(const std::optional<pacing::Usage>& usage) {
  call_.has_permit = false;
  if (std::exchange(call_.has_ticket, false)) upstream().finish(loop_.now(), *ticket_, usage);
}

// Nothing if the answer should go to the client.
std::optional<Seconds> Exchange::pause_before_retry(const providers::Judgement& judgement) {
  pacing::Call::Request& ask = ticket_->request;
  call_.last_is_final = judgement.verdict == Verdict::overloaded || judgement.unsure;
  if (judgement.verdict == Verdict::overloaded) {
    if (!judgement.repeatable.value_or(false)) keep_to_account();
    return pause_after_failure(judgement.repeatable.value_or(request_.is_repeatable), judgement.wait > 0.0);
  }
  if (!pacing::is_refusal(judgement.verdict) || ++call_.refusals >= settings().retry.refusals) return std::nullopt;
  if (!judgement.repeatable.value_or(true)) return std::nullopt;
  if (judgement.verdict == Verdict::throttled) {
    // The scheduler waits out a stated pause, unless it concerns this call alone.
    const bool is_own = judgement.blame == pacing::Blame::request;
    const Seconds pause =
        judgement.wait > 0.0 && !judgement.wait_is_reset
            ? (is_own ? *judgement.wait : pacing::backoff_after_stated_pause(call_.refusals, worker_.jitter()))
            : pacing::backoff_after_refusal(call_.refusals + (is_own ? 1 : 0), worker_.jitter());
    // A provider that asks for no wait, or has not said, is tried a few times quickly before the long pauses begin.
    const Seconds wanted = judgement.wait == 0.0 ? pause / 16 : pause;
    return wanted <= request_.max_wait - call_.waited ? std::optional(wanted) : std::nullopt;
  }
  if (!request_.route->has_keys) return std::nullopt;
  if (judgement.unsure) {
    // One other key is asked, once. Its answer shows whether the key or the request was at fault.
    if (ask.avoid != 0 || request_.is_bound || settings().keys.size() < 2) return std::nullopt;
    ask.pin = 0;
    ask.avoid = ticket_->key->id;
  }
  return 0;
}

// The call may have run. Only the account that it went to can know its Idempotency-Key, or has what it changed.
void Exchange::keep_to_account() {
  if (http::is_safe(request_.head.method()) || std::exchange(request_.is_bound, true)) return;
  if (ticket_->request.pin == 0) ticket_->request.pin = ticket_->key->account;
}

std::optional<Seconds> Exchange::pause_after_failure(bool is_safe, bool at_once) {
  if (!is_safe || ++call_.failures >= settings().retry.attempts) return std::nullopt;
  if (at_once) return 0;
  const Seconds pause = pacing::backoff_after_failure(call_.failures, worker_.jitter());
  return pause <= request_.max_wait - call_.waited && upstream().may_retry(loop_.now()) ? std::optional(pause)
                                                                                        : std::nullopt;
}

void Exchange::retry_after(Seconds pause) {
  attempt_.stop();
  relay_.release();
  ticket_->request.again = true;
  if (request_.session != 0 && request_.route->has_keys && ticket_->request.pin == ticket_->key->id) {
    // A session moves on when its key is dead or spent.
    const std::uint64_t account = request_.is_bound ? ticket_->key->account : 0;
    ticket_->request.pin = upstream().key_for_session(loop_.now(), request_.session, account);
  }
  release_permit(call_.status >= 400 ? std::optional(pacing::Usage{}) : std::nullopt);
  if (pause == 0) return queue();
  call_.phase = Phase::pausing;
  call_.since = loop_.now();
  connection_->timer.set_after(pause);
}

void Exchange::on_failure(Attempt::Failure failure) {
  if (call_.phase == Phase::relaying) return cut("upstream");
  // What came of a refusal before it was cut short is enough to act on.
  if (call_.phase == Phase::holding && !judge(false)) return;
  if (call_.phase == Phase::holding && call_.status >= 400) return begin_relaying() ? cut("upstream") : void();
  if (call_.phase == Phase::sending) {
    if (attempt_.touched_provider()) on_sent(0);
    upstream().answered(loop_.now(), *ticket_, {Verdict::failed});
    call_.status = 0;
  }

  const bool is_safe = request_.is_repeatable || !attempt_.touched_provider();
  if (attempt_.touched_provider()) keep_to_account();
  const bool was_stale = attempt_.was_reused() && failure.cause == "connection_terminated";
  Problem problem{failure.status,
                  failure.cause,
                  fmt::format("{} failed: {}.", settings().name, failure.why),
                  {},
                  is_safe && !failure.lasting};
  if (!is_safe) problem.message += " The provider may have run the call, so it was not sent again.";
  const auto pause = pause_after_failure(problem.may_retry, was_stale);
  if (!pause) return answer(problem);
  last_words_ = failure.why;
  retry_after(*pause);
}

}  // namespace penstock::proxy
