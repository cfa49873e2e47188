#include "providers/readings.h"

#include <array>
#include <cmath>

#include "http/date.h"

namespace penstock::providers {
namespace {

using http::FieldName;
using http::parse_number;
using pacing::Reading;

constexpr pacing::Seconds longest_reset = 400 * 86400;

// Providers use one header name for a span, a Unix time in seconds or milliseconds, and a date. Their sizes differ.
void read_reset(std::string_view text, const http::Head& head, double wall, Reading& reading) {
  constexpr double earliest_epoch = 1e9;
  constexpr double earliest_epoch_ms = 1e12;
  if (text.empty()) return;
  const bool fractional = text.find('.') != std::string_view::npos;
  std::optional<double> value = text.back() <= '9' ? parse_number(text) : std::nullopt;
  reading.grain = fractional || text.ends_with("ms") ? 1e-3 : 1;
  if (value) {
    reading.absolute = *value >= earliest_epoch;
    if (*value >= earliest_epoch_ms) {
      *value /= 1000;
      reading.grain = 1e-3;
    }
  } else if ((value = http::parse_duration(text))) {
    reading.grain = 1e-3;  // Go drops a fraction only when it is zero
  } else {
    value = text[0] <= '9' ? http::parse_timestamp(text) : http::parse_date(text);
    reading.absolute = true;
  }
  if (value && reading.absolute) *value -= provider_time(head, wall);
  if (value && std::abs(*value) < longest_reset) reading.reset = value;
}

// Early IETF drafts follow the number with policies.
std::optional<double> leading_number(std::string_view text) {
  const auto number = parse_number(text);
  return number || text.empty() ? number : parse_number(http::trim(text.substr(0, text.find_first_of(",;"))));
}

bool read_meter(const MeterSpec& spec, const http::Head& head, double wall, std::vector<Reading>& out) {
  std::string_view count = head.get(spec.used.empty() ? spec.remaining : spec.used);
  if (count.empty()) return false;
  Reading reading;
  const auto figure = leading_number(spec.used.empty() ? count : http::take_until(count, '/'));
  reading.limit = leading_number(spec.limit.empty() && !spec.used.empty() ? count : head.get(spec.limit)).value_or(0);
  if (!figure || (!spec.used.empty() && reading.limit == 0)) return false;
  reading.name = spec.remaining.print() + spec.used.print();
  reading.unit = spec.unit;
  reading.remaining = spec.used.empty() ? *figure : std::max(0.0, reading.limit - *figure);
  reading.window = spec.window_field.empty() ? spec.window : parse_number(head.get(spec.window_field)).value_or(0);
  read_reset(head.get(spec.reset), head, wall, reading);
  out.push_back(reading);
  return true;
}

// Splits at a separator that is not inside quotes.
std::string_view take_member(std::string_view& rest, char separator) {
  bool quoted = false;
  std::size_t at = 0;
  for (; at < rest.size() && (quoted || rest[at] != separator); ++at) {
    if (rest[at] == '"') quoted = !quoted;
    if (quoted && rest[at] == '\\') ++at;
  }
  const std::string_view member = http::trim(rest.substr(0, at));
  rest.remove_prefix(std::min(rest.size(), at + 1));
  return member;
}

std::string_view parameter(std::string_view list, char separator, std::string_view name) {
  while (!list.empty()) {
    std::string_view member = take_member(list, separator);
    if (http::take_until(member, '=') == name) return member;
  }
  return {};
}

template <typename Visit>
void for_each_member(const http::Head& head, const FieldName& name, const Visit& visit) {
  for (const auto& line : head.lines()) {
    if (line.print != name.print()) continue;
    for (std::string_view rest = head.value(line); !rest.empty();) visit(take_member(rest, ','));
  }
}

// The parameters of the policy with this name, or in older drafts with this limit.
std::string_view policy_for(const http::Head& head, std::string_view name) {
  static const FieldName policy_field("RateLimit-Policy");
  std::string_view found;
  for_each_member(head, policy_field, [&](std::string_view member) {
    if (take_member(member, ';') == name) found = member;
  });
  return found;
}

void read_ietf(const http::Head& head, double wall, std::vector<Reading>& out) {
  static const FieldName field("RateLimit");
  const std::string_view first = head.get(field);
  if (first.empty()) return;
  const auto add = [&](std::string_view name, std::string_view left, std::string_view limit, std::string_view reset,
                       std::string_view policy) {
    const auto remaining = parse_number(left);
    const std::string_view unit = parameter(policy, ';', "qu");
    if (!remaining || !(unit.empty() || unit == "\"requests\"")) return;
    Reading reading{pacing::hash_of(name), pacing::Unit::requests, *remaining, parse_number(limit).value_or(0)};
    reading.window = parse_number(parameter(policy, ';', "w")).value_or(0);
    read_reset(reset, head, wall, reading);
    out.push_back(reading);
  };
  if (const std::string_view left = parameter(first, ',', "remaining"); !left.empty()) {
    const std::string_view limit = parameter(first, ',', "limit");
    return add(limit, left, limit, parameter(first, ',', "reset"), policy_for(head, limit));
  }
  for_each_member(head, field, [&](std::string_view member) {
    const std::string_view name = take_member(member, ';');
    const std::string_view policy = policy_for(head, name);
    add(name, parameter(member, ';', "r"), parameter(policy, ';', "q"), parameter(member, ';', "t"), policy);
  });
}

MeterSpec family(const std::string& prefix, const std::string& suffix = "",
                 pacing::Unit unit = pacing::Unit::requests) {
  return {unit,
          FieldName(prefix + "limit" + suffix),
          FieldName(prefix + "remaining" + suffix),
          {},
          FieldName(prefix + "reset" + suffix)};
}

void read_standard(const http::Head& head, double wall, std::vector<Reading>& out) {
  static const std::array families{family("x-ratelimit-"), family("ratelimit-"), family("x-rate-limit-")};
  static const std::array by_unit{family("x-ratelimit-", "-requests"),
                                  family("x-ratelimit-", "-tokens", pacing::Unit::tokens)};
  static const FieldName reset_after("x-ratelimit-reset-after");
  static const FieldName age("age");
  if (parse_number(head.get(age)).value_or(0) > 0) return;  // from a cache, so about the past
  for (const MeterSpec& spec : families) {
    if (!read_meter(spec, head, wall, out)) continue;
    if (const std::string_view after = head.get(reset_after); !after.empty()) read_reset(after, head, wall, out.back());
    out.back().window = parse_number(parameter(policy_for(head, head.get(spec.limit)), ';', "w")).value_or(0);
    return;
  }
  read_ietf(head, wall, out);
  for (const MeterSpec& spec : by_unit) read_meter(spec, head, wall, out);
}

}  // namespace

double provider_time(const http::Head& head, double wall) {
  // Date is cut to whole seconds, and may have been stamped before a slow answer began.
  constexpr double believable_lead = 0.5;
  constexpr double believable_lag = 3;
  const auto date = head.has(http::Field::date) ? http::parse_date(head.get(http::Field::date)) : std::nullopt;
  return date && (*date > wall + believable_lead || *date < wall - believable_lag) ? *date : wall;
}

void read_meters(const Dialect& dialect, const http::Head& head, double wall, std::vector<Reading>& out) {
  for (const MeterSpec& spec : dialect.meters) read_meter(spec, head, wall, out);
  if (dialect.standard_meters) read_standard(head, wall, out);
}

}  // namespace penstock::providers
