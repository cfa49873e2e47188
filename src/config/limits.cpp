#include <fmt/format.h>
#include <fmt/ranges.h>

#include "config/sections.h"

namespace penstock::config {
namespace {

using pacing::Limit;

constexpr double largest_amount = 1e13;

bool is_daily(const Node& per) { return http::list_has("day,daily", per.text()); }
bool is_monthly(const Node& per) { return http::list_has("month,monthly,1 month,1month", per.text()); }

pacing::Match read_match(const Node& node) {
  node.allow({"method", "path"});
  pacing::Match match{node["method"].texts(), node["path"].texts()};
  for (std::string& method : match.methods) {
    std::ranges::transform(method, method.begin(), [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
    if (!http::is_token(method)) node["method"].fail("`method` must be a method such as POST, or a list of them");
  }
  for (const std::string& path : match.paths) {
    if (!path.starts_with('/') && !path.starts_with('*'))
      node["path"].fail("`path` must start with / or *, as in /orders/*");
  }
  return match;
}

void read_period(const Node& node, Limit& limit) {
  const Node& per = node.require("per", "1m");
  limit.period_end = read_calendar(node);
  if (is_daily(per) || is_monthly(per)) {
    limit.kind = Limit::Kind::calendar;
    limit.per = (is_daily(per) ? 1 : 28) * 86400;
    node["burst"].fail("a calendar quota has no `burst`; remove it, or use a duration such as 24h");
    limit.label += is_daily(per) ? " per day" : " per month";
    return;
  }
  if (per.text().ends_with('M') || http::lower(per.text()).find("mo") != std::string::npos) {
    per.fail("write `per: month` for a calendar month, or a duration such as 1m or 30d");
    return;
  }
  const bool bare_unit = std::isalpha(static_cast<unsigned char>(per.text()[0])) != 0;
  const auto one_of_it = bare_unit ? http::parse_duration("1" + per.text()) : std::nullopt;
  limit.per = one_of_it ? *one_of_it : per.duration(1);
  limit.label += " per " + http::format_duration(limit.per);
  if (!node["burst"]) return;
  limit.kind = Limit::Kind::bucket;
  limit.burst = node["burst"].whole(1, 1, largest_amount);
  limit.label += fmt::format(", burst {:.15g}", limit.burst);
}

Limit read_limit(const Node& node) {
  node.allow({"requests", "tokens", "concurrent", "per", "burst", "timezone", "reset_day", "scope", "by", "match"});
  Limit limit;
  const int kinds = (node["requests"] ? 1 : 0) + (node["tokens"] ? 1 : 0) + (node["concurrent"] ? 1 : 0);
  if (kinds != 1) {
    if (node.is_map() || !node)
      node.fail("a limit needs exactly one of `requests`, `tokens` and `concurrent`, as in {requests: 60, per: 1m}");
    return limit;
  }
  const std::string_view unit = node["requests"] ? "requests" : node["tokens"] ? "tokens" : "concurrent";
  limit.unit = node["tokens"] ? pacing::Unit::tokens : pacing::Unit::requests;
  limit.amount = node["burst"] ? node[unit].number(1, 1e-6, largest_amount) : node[unit].whole(1, 1, largest_amount);
  limit.label = fmt::format("{:.15g} {}", limit.amount, unit);
  if (node["concurrent"]) {
    limit.kind = Limit::Kind::concurrency;
    for (const char* name : {"per", "burst", "timezone", "reset_day"})
      node[name].fail(fmt::format("`concurrent` takes no `{}`; remove it", name));
  } else {
    read_period(node, limit);
  }

  limit.scope = node["scope"].choice({"account", "key", "upstream"}, pacing::Scope::account);
  if (node["by"])
    limit.by = node["by"].choice({"model", "resource"}, 0) == 0 ? pacing::By::model : pacing::By::resource;
  limit.match = read_match(node["match"]);
  if (limit.scope == pacing::Scope::key) limit.label += " per key";
  if (limit.by != pacing::By::nothing) limit.label += limit.by == pacing::By::model ? " by model" : " by resource";
  if (!limit.match.methods.empty()) limit.label += fmt::format(" {}", fmt::join(limit.match.methods, "|"));
  if (!limit.match.paths.empty()) limit.label += fmt::format(" {}", fmt::join(limit.match.paths, "|"));
  return limit;
}

}  // namespace

providers::PeriodEnd read_calendar(const Node& node) {
  const Node& per = node["per"];
  if (!is_monthly(per)) node["reset_day"].fail("`reset_day` needs `per: month`");
  if (!is_daily(per) && !is_monthly(per)) {
    node["timezone"].fail("`timezone` needs `per: day` or `per: month`");
    return {};
  }
  const std::string zone = node["timezone"].text("UTC");
  auto period_end = is_daily(per) ? providers::days_in(zone)
                                  : providers::months_in(zone, static_cast<int>(node["reset_day"].whole(1, 1, 31)));
  if (!period_end)
    node["timezone"].fail(
        "there is no such time zone here; use a name such as UTC or America/Los_Angeles, and install tzdata");
  return period_end;
}

std::vector<Limit> read_limits(const Node& node) {
  std::vector<Limit> limits;
  for (const Node& item : node.items()) limits.push_back(read_limit(item));
  return limits;
}

}  // namespace penstock::config
