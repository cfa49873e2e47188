#include "proxy/problem.h"

#include <fmt/format.h>

#include <cmath>

#include "http/date.h"
#include "http/writer.h"
#include "net/loop.h"

namespace penstock::proxy {
namespace {

using pacing::Reason;

// SDKs that will not wait longer than this retry at once instead.
constexpr pacing::Seconds longest_obeyed_wait = 60;

std::string_view type_of(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return "request_too_large";
    case 429: return "rate_limit_error";
    case 503: return "service_unavailable_error";
    case 504: return "timeout_error";
    default: return status < 500 ? "invalid_request_error" : "api_error";
  }
}

// One pass, so that a message which holds `{type}` stays as it is.
std::string fill(std::string_view shape, const Problem& problem) {
  const std::array<std::pair<std::string_view, std::string>, 3> values{{
      {"{type}", providers::json_quote(type_of(problem.status))},
      {"{message}", providers::json_quote("Penstock: " + problem.message)},
      {"{status}", std::to_string(problem.status)},
  }};
  std::string body;
  while (!shape.empty()) {
    const auto* const value =
        std::ranges::find_if(values, [&](const auto& each) { return shape.starts_with(each.first); });
    body += value == values.end() ? shape.substr(0, 1) : value->second;
    shape.remove_prefix(value == values.end() ? 1 : value->first.size());
  }
  return body;
}

}  // namespace

std::string_view explain(Reason reason) {
  switch (reason) {
    case Reason::none: return "other calls are ahead";
    case Reason::stated_rate: return "a configured request limit is used up";
    case Reason::stated_tokens: return "the token allowance is used up";
    case Reason::stated_concurrency: return "the configured number of calls is already running";
    case Reason::calendar_quota: return "the quota for this period is spent";
    case Reason::leased_out: return "other replicas are using the allowance";
    case Reason::reported_limit: return "the provider reports that its limit is used up";
    case Reason::learned_rate: return "the provider refuses calls above the rate learned from its 429s";
    case Reason::learned_concurrency: return "the provider refuses more calls at once than are running";
    case Reason::ramp: return "the limit is not known yet, so the pace is still rising";
    case Reason::window: return "the concurrency window is full";
    case Reason::cooling: return "the provider asked for a pause";
    case Reason::spent: return "the provider says that the quota or credit is spent";
    case Reason::invalid: return "the provider rejects the key";
    case Reason::disabled: return "an operator has paused the upstream or disabled the key";
    case Reason::too_large: return "the call needs more tokens than the whole limit holds";
    case Reason::queue_full: return "the queue is full";
    case Reason::too_many_scopes: return "too many different models or resources are being counted";
    case Reason::state_unavailable: break;
  }
  return "usage cannot be saved to the state file or the shared store";
}

Problem bad_request(int status, std::string message) {
  return {status,
          status == 401 || status == 403 || status == 405 ? "http_request_denied" : "http_request_error",
          std::move(message),
          {},
          false};
}

Problem refusal(std::string_view upstream, Reason reason, pacing::Seconds wait, pacing::Seconds patience) {
  const std::string_view why = explain(reason);
  switch (reason) {
    case Reason::invalid:
      return {503,
              "destination_unavailable",
              fmt::format("{} has no valid key: {}. Check the keys; `penstock status` shows each one.", upstream, why),
              {},
              false};
    case Reason::disabled:
    case Reason::state_unavailable:
      return {503, "destination_unavailable", fmt::format("{} is not in service: {}.", upstream, why), 1};
    case Reason::too_large:
      return {429,
              "http_request_denied",
              fmt::format("{} can never serve this call: {}. Shorten it or lower max_tokens.", upstream, why),
              {},
              false};
    default: break;
  }
  std::string message =
      fmt::format("{} cannot take this call within {}: {}. ", upstream, http::format_duration(patience), why);
  message += wait > longest_obeyed_wait
                 ? fmt::format("Try again at {}, in {}.", http::format_timestamp(std::round(net::wall_clock() + wait)),
                               http::format_duration(wait))
                 : fmt::format("Try again in {}.", http::format_duration(std::max(1.0, std::ceil(wait))));
  return {429, "http_request_denied", std::move(message), wait, wait <= longest_obeyed_wait && reason != Reason::spent};
}

std::string write_problem(http::Buffer& out, const Problem& problem, const providers::Dialect* dialect) {
  std::string body =
      fill(dialect != nullptr ? dialect->error_body : R"({"error":{"type":{type},"message":{message}}})", problem);
  http::write_status_line(out, problem.status, http::reason_phrase(problem.status));
  out.add("Proxy-Status: penstock; error=", problem.cause,
          "\r\nContent-Type: application/json\r\nX-Content-Type-Options: nosniff\r\n");
  if (problem.retry_after)
    http::write_field(out, "Retry-After",
                      static_cast<std::uint64_t>(std::max(1.0, std::ceil(*problem.retry_after - pacing::epsilon))));
  if (!problem.may_retry) out.append("x-should-retry: false\r\n");
  if (problem.status == 401) out.append("WWW-Authenticate: Bearer realm=\"penstock\"\r\n");
  if (problem.status == 405) out.append("Allow: GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS\r\n");
  write_date(out);
  http::write_field(out, "Content-Length", body.size());
  return body;
}

void write_date(http::Buffer& out) {
  thread_local double second = 0;
  thread_local std::string date;
  if (const double now = std::floor(net::wall_clock()); now != second) date = http::format_date(second = now);
  http::write_field(out, "Date", date);
}

}  // namespace penstock::proxy
