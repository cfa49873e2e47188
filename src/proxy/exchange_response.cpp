#include "http/writer.h"
#include "proxy/connection.h"
#include "proxy/exchange.h"
#include "proxy/follow_ups.h"
#include "proxy/worker.h"

namespace penstock::proxy {
namespace {

using http::Field;
using pacing::Verdict;

// An error's body comes with its head. One that does not must not keep the client from the status.
constexpr Seconds longest_error_hold = 10;
// Every waiting call may hold one.
constexpr std::size_t longest_kept_answer = 8 * 1024;
constexpr std::size_t kept_spool_bytes = 16 * 1024;

std::string excerpt(std::string_view body, const providers::Secrets& secrets) {
  constexpr std::size_t longest = 400;
  std::string text(body);
  providers::redact(text, secrets);
  text.resize(std::min(text.size(), longest));
  std::ranges::replace_if(
      text, [](char c) { return c < ' ' || c > '~'; }, ' ');
  return text;
}

}  // namespace

bool Exchange::client_congested() const { return connection_->stream.congested(); }

void Exchange::on_sending() {
  if (call_.phase != Phase::holding) connection_->timer.set_after(settings().timeouts.idle);
}

void Exchange::on_sent(Seconds round_trip) {
  if (std::exchange(call_.is_sent, true) || call_.phase != Phase::sending) return;
  upstream().written(loop_.refresh_clock(), *ticket_, round_trip);
  connection_->timer.set_after(settings().timeouts.response);
}

void Exchange::on_tunnel_drained() { connection_->stream.offer_again(); }

void Exchange::on_interim(const http::Head& head) {
  if (!request_.is_http11 || (head.status == 100 && request_.head.has(Field::expect))) return;
  http::Buffer& out = loop_.output;
  http::write_status_line(out, head.status, head.reason());
  for (const auto& line : head.lines()) {
    if (!head.is_hop_by_hop(line)) out.append(head.whole(line));
  }
  out.append("\r\n");
  providers::redact({out.data(), out.size()}, target().credential.secrets);
  flush();
}

bool Exchange::on_head(const http::Head& head, bool bodiless) {
  upstream().counters[worker_.index].upstream_latency.observe(loop_.now() - call_.since);
  call_.status = head.status;
  relay_.start(request_, target(), head, bodiless);
  if (!relay_.holding()) return judge(false) && begin_relaying();
  call_.phase = Phase::holding;
  connection_->timer.set_after(head.status >= 400 ? std::min(longest_error_hold, settings().timeouts.idle)
                                                  : settings().timeouts.idle);
  return true;
}

bool Exchange::judge(bool is_whole) {
  const http::Head& head = attempt_.head();
  const providers::Dialect& dialect = request_.route->dialect();
  providers::Judgement& judgement = worker_.judgement;
  const std::string_view body = relay_.holding() ? relay_.text() : std::string_view();
  providers::judge(dialect, head, request_.path, body, worker_.wall_time(), judgement);
  upstream().answered(loop_.now(), *ticket_, judgement);

  if (judgement.verdict == Verdict::ok) {
    if (ticket_->request.avoid != 0) upstream().convict(loop_.now(), ticket_->request.avoid);
    const auto remember = [&](std::string_view url) {
      const std::uint64_t name =
          url.empty() || !request_.route->has_keys ? 0 : pin_name_of_url(url, head.status, request_, target());
      if (name != 0) upstream().remember({name, ticket_->key->account});
    };
    if (head.has(Field::location) && !http::is_safe(request_.head.method())) remember(head.get(Field::location));
    for (const http::FieldName& name : dialect.url_headers) remember(head.get(name));
    return true;
  }
  const auto pause = pause_before_retry(judgement);
  if (!pause) return true;
  last_words_ = std::to_string(head.status) + ' ' + excerpt(body, target().credential.secrets);
  last_answer_.clear();
  if (is_whole && call_.last_is_final && body.size() <= longest_kept_answer) {
    http::Buffer kept;
    const std::string_view its_body = relay_.write_whole_head(kept);
    call_.last_status = head.status;
    call_.last_head_size = kept.size();
    last_answer_.assign(kept.view()).append(its_body);
  }
  retry_after(*pause);
  return false;
}

bool Exchange::begin_relaying() {
  call_.phase = Phase::relaying;
  Stamp head_end = stamp();
  if (relay_.is_tunnel()) {
    head_end.closing = false;
    call_.closing = true;
    connection_->stream.offer_again();
  }
  if (relay_.begin(connection_->stream, head_end)) return true;
  cut("proxy");
  return false;
}

bool Exchange::on_piece(std::string_view piece) {
  if (call_.phase == Phase::holding) return relay_.hold(piece) || (judge(false) && begin_relaying());
  if (relay_.pass(connection_->stream, piece)) return true;
  cut("proxy");
  return false;
}

void Exchange::remember_ids() {
  if (!relay_.reader().has_ids()) return;
  for (const std::string& id : relay_.reader().take_ids())
    upstream().remember({pin_name_of_id(id), ticket_->key->account});
}

void Exchange::on_pause() {
  if (call_.phase == Phase::holding && call_.status < 400) connection_->timer.set_after(settings().timeouts.idle);
  if (call_.phase != Phase::relaying) return;
  remember_ids();
  flush();
  connection_->timer.set_after(settings().timeouts.idle);
  if (!call_.trimmed && attempt_.request_sent()) trim();
}

// An answer that goes on may last for minutes, and no longer needs what it began with.
void Exchange::trim() {
  call_.trimmed = true;
  spool_.release(0);
  reader_.reset();
  attempt_.head().release();
}

void Exchange::on_end() {
  if (call_.phase == Phase::holding && !relay_.fits_whole() && !(judge(false) && begin_relaying())) return;
  if (call_.phase == Phase::holding) {
    if (!judge(true)) return;
    const std::string_view body = relay_.write_whole_head(loop_.output);
    stamp().write(loop_.output);
    loop_.output.append(body);
  } else {
    relay_.end();
  }
  settle();
  conclude(call_.status, "upstream");
}

// Before the client has the last byte, so that its next call finds the key free and the ids known.
void Exchange::settle() {
  remember_ids();
  const providers::BodyReader& reader = relay_.reader();
  if (!reader.suspect_event().empty()) {
    http::Head status_only;
    status_only.status = call_.status;
    providers::judge(request_.route->dialect(), status_only, request_.path, reader.suspect_event(), worker_.wall_time(),
                     worker_.judgement);
    if (worker_.judgement.verdict == Verdict::overloaded) upstream().failed_midway(loop_.now(), *ticket_);
  }
  release_permit(reader.usage());
}

Stamp Exchange::stamp() {
  call_.closing = call_.closing || !call_.body_complete || worker_.draining;
  return {call_.has_permit ? std::string_view(target().key_field) : std::string_view(), call_.attempts, call_.waited,
          call_.closing};
}

void Exchange::answer(const Problem& problem) {
  if (call_.phase == Phase::relaying) return cut("proxy");
  const std::string body =
      write_problem(loop_.output, problem, request_.route != nullptr ? &request_.route->dialect() : nullptr);
  stamp().write(loop_.output);
  if (!request_.is_head) loop_.output.append(body);
  conclude(problem.status, "proxy");
}

// The client must not take what it has for the whole answer.
void Exchange::cut(std::string_view ended_by) {
  call_.closing = true;
  connection_->mark_cut(!request_.is_http11);
  remember_ids();
  // Usage seen so far is only part of the bill, so the estimate stands unless it has been passed.
  const auto& usage = relay_.reader().usage();
  release_permit(usage && usage->input + usage->output > ticket_->request.cost.tokens ? usage : std::nullopt);
  conclude(call_.status, ended_by == "upstream" ? "upstream_cut" : ended_by);
}

void Exchange::flush() {
  connection_->stream.write(loop_.output.view());
  loop_.output.clear();
}

void Exchange::conclude(int status, std::string_view ended_by) {
  if (call_.has_permit && call_.phase == Phase::sending && attempt_.touched_provider()) on_sent(0);
  attempt_.stop();
  release_permit();
  spool_.release(kept_spool_bytes);
  if (request_.route != nullptr) {
    telemetry::Counters& counters = upstream().counters[worker_.index];
    counters.by_status[static_cast<std::size_t>(status)].add();
    if (call_.phase > Phase::body) counters.queue_wait.observe(call_.waited);
  }
  flush();
  if (routes_->settings->log.access && request_.head.size() > 0) {
    // The query is left out: it is where credentials hide.
    worker_.log.write(telemetry::Log::Level::info, "call",
                      {{"upstream", request_.route != nullptr ? std::string_view(settings().name) : ""},
                       {"client", request_.client != nullptr ? std::string_view(request_.client->name) : ""},
                       {"method", request_.head.method()},
                       {"path", worker_.loggable(request_)},
                       {"status", std::int64_t{status}},
                       {"key", key_name_},
                       {"attempts", std::int64_t{call_.attempts}},
                       {"wait_ms", call_.waited * 1000},
                       {"total_ms", (loop_.now() - call_.began) * 1000},
                       {"ended_by", ended_by}});
  }

  relay_.release();
  form_filter_.reset();
  if (!last_answer_.empty()) std::string().swap(last_answer_);
  last_words_.clear();
  key_name_.clear();
  routes_.reset();
  std::exchange(connection_, nullptr)->on_exchange_end(call_.closing, call_.body_complete);
}

}  // namespace penstock::proxy
