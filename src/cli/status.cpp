#include <fmt/format.h>

#include <array>
#include <boost/json/parse.hpp>

#include "cli/commands.h"
#include "cli/fetch.h"

namespace penstock::cli {
namespace {

namespace json = boost::json;
using Row = std::array<std::string, 5>;

std::string text(const json::value& object, std::string_view name) { return std::string(object.at(name).as_string()); }
double number(const json::value& object, std::string_view name) { return object.at(name).to_number<double>(); }

std::string describe_limit(const json::value& limit) {
  std::string line = fmt::format("{:.6g}", number(limit, "size"));
  if (!limit.at("remaining").is_null())
    line = fmt::format("{:.0f} of {:.0f}:", number(limit, "remaining"), number(limit, "size"));
  line += ' ' + text(limit, "limit");
  if (!text(limit, "only").empty()) line += fmt::format(" ({})", text(limit, "only"));
  if (!limit.at("full_in_seconds").is_null())
    line += ", full in " + http::format_duration(number(limit, "full_in_seconds"));
  return line;
}

void add_rows(Row first, const json::value& limits, std::vector<Row>& rows) {
  rows.push_back(std::move(first));
  for (const json::value& limit : limits.as_array())
    (rows.back().back().empty() ? rows.back() : rows.emplace_back()).back() = describe_limit(limit);
}

void print_table(const std::vector<Row>& rows) {
  std::array<std::size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column)
      line += fmt::format("  {:{}}", row[column], widths[column]);
    fmt::print("{}\n", line.erase(line.find_last_not_of(' ') + 1));
  }
}

void print_upstream(const json::value& upstream) {
  const double calls = number(upstream, "calls_total");
  fmt::print(
      "{}  {}\n  {}\n  {:.0f} waiting, {:.0f} in flight, window {:.0f}. Since the start: {:.0f} calls, {:.0f} "
      "refusals, mean wait {}.\n\n",
      text(upstream, "name"), text(upstream, "base_url"), text(upstream, "summary"), number(upstream, "queued"),
      number(upstream, "in_flight"), number(upstream, "window"), calls, number(upstream, "refusals_total"),
      http::format_duration(number(upstream, "wait_seconds_total") / std::max(1.0, calls)));
  std::vector<Row> rows{{"KEY", "STATE", "SERVED", "REFUSED", "ALLOWANCE LEFT"}};
  std::string notes;
  if (!upstream.at("limits").as_array().empty()) add_rows({"(all)"}, upstream.at("limits"), rows);
  for (const json::value& key : upstream.at("keys").as_array()) {
    const json::value& tries = key.at("attempts");
    const double refused = number(tries, "throttled") + number(tries, "quota_exhausted") + number(tries, "key_invalid");
    add_rows({text(key, "name"), text(key, "state"), fmt::format("{:.0f}", number(tries, "ok")),
              fmt::format("{:.0f}", refused)},
             key.at("limits"), rows);
    if (text(key, "why").empty()) continue;
    const bool returns = !key.at("back_in_seconds").is_null();
    notes += fmt::format("  {}: {}{}.\n", text(key, "name"), text(key, "why"),
                         returns ? "; tried again in " + http::format_duration(number(key, "back_in_seconds")) : "");
  }
  print_table(rows);
  fmt::print("{}{}\n", notes.empty() ? "" : "\n", notes);
}

}  // namespace

int status(const AdminOptions& options, bool as_json) {
  if (as_json) return control(options, "GET", "/status");
  const json::value status = json::parse(ask_admin(options, "GET", "/status").body);
  for (const json::value& warning : status.at("warnings").as_array())
    fmt::print("Warning: {}\n\n", warning.as_string().c_str());
  for (const json::value& upstream : status.at("upstreams").as_array()) print_upstream(upstream);
  return 0;
}

}  // namespace penstock::cli
