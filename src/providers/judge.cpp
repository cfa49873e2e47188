#include "providers/judge.h"

#include <algorithm>

#include "http/date.h"
#include "providers/readings.h"

namespace penstock::providers {
namespace {

using pacing::Seconds;
using pacing::Verdict;

// A whole window longer than this is a quota rather than a rate.
constexpr Seconds longest_throttle = 3600;

bool applies(const AnswerRule& rule, int status, std::string_view path) {
  return (rule.statuses.empty() ? status >= 400 : std::ranges::count(rule.statuses, status) > 0) &&
         rule.path.matches(path);
}

bool ascends(const AnswerRule::BodyTest& test, const JsonScan::Value& value) {
  const auto first = http::parse_number(test.pattern.extract(value.text, "\\1").value_or(""));
  const auto second = http::parse_number(test.pattern.extract(value.text, "\\2").value_or(""));
  return value.tag == test.tag && first && second && *second > *first;
}

bool holds(const AnswerRule& rule, const http::Head& head, const std::vector<JsonScan::Value>& values) {
  const auto in_body = [&](const AnswerRule::BodyTest& test) {
    return std::ranges::any_of(
        values, [&](const auto& value) { return value.tag == test.tag && test.pattern.matches(value.text); });
  };
  const auto in_head = [&](const AnswerRule::HeaderTest& test) { return test.pattern.matches(head.get(test.name)); };
  return std::ranges::all_of(rule.body, in_body) && std::ranges::all_of(rule.headers, in_head) &&
         (!rule.ascending ||
          std::ranges::any_of(values, [&](const auto& value) { return ascends(*rule.ascending, value); }));
}

const AnswerRule& usual_rule(int status) {
  const auto rule = [](Verdict verdict, bool unsure = false) {
    AnswerRule made;
    made.verdict = verdict;
    made.unsure = unsure;
    return made;
  };
  static const AnswerRule ok = rule(Verdict::ok);
  static const AnswerRule throttled = rule(Verdict::throttled);
  static const AnswerRule suspect = rule(Verdict::key_invalid, true);
  static const AnswerRule overloaded = rule(Verdict::overloaded);
  static const AnswerRule client_error = rule(Verdict::client_error);
  if (status < 400) return ok;
  if (status == 429) return throttled;
  if (status == 401) return suspect;
  return status >= 500 && status != 501 && status != 505 ? overloaded : client_error;
}

std::optional<Seconds> positive(std::optional<Seconds> wait) { return wait > 0.0 ? wait : std::nullopt; }

std::optional<Seconds> hinted_wait(const Dialect& dialect, const std::vector<JsonScan::Value>& values, bool in_prose,
                                   double now) {
  for (const WaitHint& hint : dialect.wait_hints) {
    for (const JsonScan::Value& value : values) {
      if (value.tag != hint.tag || hint.pattern.empty() == in_prose) continue;
      const std::string text = hint.pattern.extract(value.text).value_or("");
      std::optional<Seconds> wait = value.number ? value.number : http::parse_duration(text);
      if (const auto instant = wait || text.empty() ? std::nullopt : http::parse_timestamp(text)) wait = *instant - now;
      if (positive(wait)) return wait;
    }
  }
  return std::nullopt;
}

std::optional<Seconds> retry_after(const http::Head& head, double wall) {
  const std::string_view text = head.get(http::Field::retry_after);
  if (const auto seconds = http::parse_number(text); seconds || text.empty()) return seconds;
  const auto date = http::parse_date(text);
  return date ? std::optional(std::max(0.0, *date - provider_time(head, wall))) : std::nullopt;
}

// The most precise hint wins.
std::optional<Seconds> stated_wait(const Dialect& dialect, const http::Head& head,
                                   const std::vector<JsonScan::Value>& values, double wall) {
  static const http::FieldName milliseconds("retry-after-ms");
  if (const auto wait = positive(http::parse_number(head.get(milliseconds)))) return *wait / 1000;
  if (const auto wait = hinted_wait(dialect, values, false, wall)) return wait;
  if (const auto wait = retry_after(head, wall)) return wait;
  return hinted_wait(dialect, values, true, wall);
}

const pacing::Reading* emptied(const std::vector<pacing::Reading>& readings) {
  const pacing::Reading* longest = nullptr;
  for (const pacing::Reading& reading : readings) {
    if (reading.remaining < 1 && reading.reset && (longest == nullptr || reading.reset > longest->reset))
      longest = &reading;
  }
  return longest;
}

std::string_view json_of(std::string_view body) {
  if (!body.starts_with("event:") && !body.starts_with("data:")) return body;
  return body.substr(std::min(body.size(), body.find("data:") + 5));
}

}  // namespace

bool needs_body(const Dialect& dialect, int status, std::string_view path) {
  return status >= 400 || std::ranges::any_of(dialect.answers, [&](const AnswerRule& rule) {
           return !rule.body.empty() && !rule.in_stream && applies(rule, status, path);
         });
}

void judge(const Dialect& dialect, const http::Head& head, std::string_view path, std::string_view body, double wall,
           Judgement& out) {
  out.readings.clear();
  read_meters(dialect, head, wall, out.readings);
  const auto count = [&](const http::FieldName& name) {
    return name.empty() ? std::nullopt : http::parse_number(head.get(name));
  };
  out.quota_used = count(dialect.quota_used);
  out.quota_left = count(dialect.quota_left);

  static const std::vector<JsonScan::Value> nothing;
  const std::vector<JsonScan::Value>* values = &nothing;
  if (!body.empty() && !dialect.error_query.empty()) {
    thread_local JsonScan scan;
    scan.start(dialect.error_query);
    scan.feed(json_of(body));
    values = &scan.values();
  }
  const auto found = std::ranges::find_if(dialect.answers, [&](const AnswerRule& rule) {
    return applies(rule, head.status, path) && holds(rule, head, *values);
  });
  const AnswerRule& rule = found == dialect.answers.end() ? usual_rule(head.status) : *found;

  out.verdict = rule.verdict;
  out.unsure = rule.unsure;
  out.wait.reset();
  out.wait_is_reset = false;
  out.repeatable = rule.repeatable;
  out.blame =
      rule.blame.value_or(rule.verdict == Verdict::throttled ? pacing::Blame::partition : pacing::Blame::account);
  // The figures on such a refusal describe the one oversized call.
  if (rule.verdict == Verdict::client_error && head.status == 429) out.readings.clear();
  if (rule.verdict == Verdict::client_error || rule.verdict == Verdict::key_invalid) return;

  if (rule.verdict != Verdict::ok)
    out.wait = rule.until ? rule.until(wall) - wall : stated_wait(dialect, head, *values, wall);
  // A 503 that says when to come back has turned the call away. A bare one may come from a gateway, after the work.
  if (head.status == 503 && out.wait && !out.repeatable) out.repeatable = true;
  if (const pacing::Reading* empty = rule.verdict == Verdict::overloaded ? nullptr : emptied(out.readings)) {
    if (!out.wait) {
      out.wait = std::max(0.0, *empty->reset);
      out.wait_is_reset = true;
    }
    if (found == dialect.answers.end() && rule.verdict == Verdict::throttled && empty->window > longest_throttle) {
      out.verdict = Verdict::quota_exhausted;
    }
  }
  if (!out.wait) out.wait = rule.usual_wait;
}

}  // namespace penstock::providers
