#include <fmt/format.h>

#include "config/sections.h"

namespace penstock::config {
namespace {

using providers::AnswerRule;
using providers::Auth;
using providers::Dialect;
using providers::Pattern;

http::FieldName field_name(const Node& node) {
  if (node && !http::is_token(node.text("x")))
    node.fail(fmt::format("`{}` must be a header's name, such as X-Api-Key", node.name()));
  return node ? http::FieldName(node.text()) : http::FieldName();
}

std::vector<http::FieldName> field_names(const Node& node) {
  std::vector<http::FieldName> names;
  for (const Node& item : node.items()) names.push_back(field_name(item));
  return names;
}

Pattern pattern(const Node& node) {
  if (node.text().empty()) return {};
  Pattern compiled(node.text());
  if (!compiled.error().empty())
    node.fail(fmt::format("`{}` is not a regular expression ({}); see RE2's syntax", node.name(), compiled.error()));
  return compiled;
}

void add_paths(const Node& node, providers::JsonQuery& query, int tag) {
  for (const std::string& path : node.texts()) query.add(path, tag);
}

Auth read_auth(const Node& node) {
  node.allow({"header", "value", "query", "basic"});
  Auth auth;
  if ((node["header"] || node["value"] ? 1 : 0) + (node["query"] ? 1 : 0) + (node["basic"] ? 1 : 0) != 1) {
    if (node.is_map()) node.fail("`auth` needs exactly one of `header`, `query` and `basic`");
  } else if (node["query"]) {
    auth = {Auth::Kind::query, node["query"].text(), {}};
    if (auth.name.empty()) node.fail("`query` must name a parameter, such as api_key");
  } else if (node["basic"]) {
    auth = {Auth::Kind::basic, node["basic"].text(), {}};
  } else {
    if (node["header"]) auth.name = field_name(node["header"]).text();
    auth.value = node["value"].text(http::iequals(auth.name, "authorization") ? "Bearer {key}" : "{key}");
    if (auth.value.find("{key}") == std::string::npos || !http::is_field_value(auth.value)) {
      node["value"].fail("`value` must be one line that holds {key}, as in \"Bearer {key}\"");
    }
  }
  return auth;
}

void read_tokens(const Node& node, Dialect& dialect) {
  node.allow({"estimate", "max_output", "input", "output"});
  dialect.estimate = node["estimate"].choice({"sum", "larger", "prompt"}, Dialect::Estimate::sum);
  add_paths(node["max_output"], dialect.request_query, Dialect::max_output);
  for (const auto& [name, tag] : {std::pair("input", Dialect::input_tokens), {"output", Dialect::output_tokens}}) {
    add_paths(node[name], dialect.success_query, tag);
    for (const std::string& full_path : node[name].texts()) {
      // The last object on the way to the count is the word to look for.
      const std::string path = full_path.substr(0, full_path.rfind('.'));
      const std::string word = '"' + std::string(path.substr(path.rfind('.') + 1));
      if (std::ranges::count(dialect.usage_words, word) == 0) dialect.usage_words.push_back(word);
    }
  }
}

providers::MeterSpec read_meter(const Node& node) {
  node.allow({"unit", "limit", "remaining", "used", "reset", "window"});
  providers::MeterSpec meter{static_cast<pacing::Unit>(node["unit"].choice(pacing::unit_names, 0)),
                             field_name(node["limit"]), field_name(node["remaining"]), field_name(node["used"]),
                             field_name(node["reset"])};
  if (meter.remaining.empty() == meter.used.empty()) node.fail("a meter needs exactly one of `remaining` and `used`");
  meter.window = http::parse_duration(node["window"].text()).value_or(0);
  if (meter.window == 0) meter.window_field = field_name(node["window"]);
  return meter;
}

// Each field that errors are asked about gets one tag.
class ErrorFields {
 public:
  explicit ErrorFields(providers::JsonQuery& query) : query_(query) {}

  int tag(const std::string& path) {
    const auto index = static_cast<int>(std::ranges::find(paths_, path) - paths_.begin());
    if (index == std::ssize(paths_)) {
      paths_.push_back(path);
      query_.add(path, index);
    }
    return index;
  }

 private:
  providers::JsonQuery& query_;
  std::vector<std::string> paths_;
};

AnswerRule read_answer(const Node& node, pacing::By limited_by, ErrorFields& fields) {
  node.allow({"status", "path", "body", "headers", "ascending", "means", "blame", "unsure", "repeatable", "in_stream",
              "until", "usual_wait"});
  AnswerRule rule;
  for (const Node& status : node["status"].items())
    rule.statuses.push_back(static_cast<int>(status.whole(400, 200, 599)));
  rule.path = pattern(node["path"]);
  for (const Node& test : node["body"].entries()) rule.body.push_back({fields.tag(test.name()), pattern(test)});
  for (const Node& test : node["headers"].entries())
    rule.headers.push_back({http::FieldName(test.name()), pattern(test)});
  for (const Node& test : node["ascending"].entries()) rule.ascending = {fields.tag(test.name()), pattern(test)};
  const Node::Names verdicts(pacing::verdict_names.data(), static_cast<std::size_t>(pacing::Verdict::failed));
  rule.verdict = static_cast<pacing::Verdict>(node.require("means", "throttled").choice(verdicts, 0));
  if (node["blame"]) {
    const int blame = node["blame"].choice({"model", "resource", "account", "key", "request"}, 2);
    rule.blame = static_cast<pacing::Blame>(std::max(0, blame - 1));
    if (blame < 2 && limited_by != (blame == 0 ? pacing::By::model : pacing::By::resource)) {
      node["blame"].fail(fmt::format("this needs `limited_by: {}` on the upstream", blame == 0 ? "model" : "resource"));
    }
    if (rule.blame == pacing::Blame::request && rule.verdict != pacing::Verdict::throttled) {
      node["blame"].fail(
          "this needs `means: throttled`; for any other fault of the request, use `means: client_error`");
    }
  }
  rule.unsure = node["unsure"].flag(false);
  if (node["repeatable"]) rule.repeatable = node["repeatable"].flag(false);
  rule.in_stream = node["in_stream"].flag(false);
  if (node["until"].allow({"per", "timezone", "reset_day"}) && !(rule.until = read_calendar(node["until"]))) {
    node["until"].fail("`until` needs `per: day` or `per: month`, and a time zone that is installed");
  }
  if (node["usual_wait"]) rule.usual_wait = node["usual_wait"].duration(1);
  return rule;
}

void read_follow_ups(const Node& node, Dialect& dialect) {
  node.allow({"made_at", "ids", "references", "urls_at", "urls", "url_headers"});
  if (node["ids"]) dialect.makes_resources = node["made_at"] ? pattern(node["made_at"]) : Pattern("^");
  if (node["urls"]) dialect.has_urls = node["urls_at"] ? pattern(node["urls_at"]) : Pattern("^");
  add_paths(node["ids"], dialect.success_query, Dialect::made_id);
  add_paths(node["urls"], dialect.success_query, Dialect::url);
  add_paths(node["references"], dialect.request_query, Dialect::reference);
  dialect.has_references = static_cast<bool>(node["references"]);
  dialect.url_headers = field_names(node["url_headers"]);
}

}  // namespace

Dialect read_dialect(const Node& upstream) {
  Dialect dialect;
  dialect.auth = read_auth(upstream["auth"]);
  dialect.drop_headers = field_names(upstream["drop_headers"]);
  dialect.drop_query = upstream["drop_query"].texts();
  if (dialect.auth.kind == Auth::Kind::query) dialect.drop_query.push_back(dialect.auth.name);
  dialect.drop_form = upstream["drop_form"].texts();
  dialect.error_body = upstream["error_body"].text();
  dialect.limited_by = upstream["limited_by"].choice({"account", "model", "resource"}, pacing::By::nothing);
  const Node& model = upstream["model"].allow({"field", "path"});
  add_paths(model["field"], dialect.request_query, Dialect::model);
  if (const auto fields = model["field"].texts(); !fields.empty()) dialect.model_field = fields.front();
  dialect.model_in_path = pattern(model["path"]);
  for (const Node& item : upstream["resources"].items()) {
    item.allow({"path", "name", "by_method"});
    dialect.resources.push_back(
        {pattern(item["path"]), item.require("name", "orders").text(), item["by_method"].flag(false)});
  }
  read_tokens(upstream["tokens"], dialect);

  for (const Node& item : upstream["meters"].items()) dialect.meters.push_back(read_meter(item));
  dialect.standard_meters = !upstream["meters"];
  dialect.quota_used = field_name(upstream["quota_used"]);
  dialect.quota_left = field_name(upstream["quota_left"]);
  ErrorFields fields(dialect.error_query);
  for (const Node& item : upstream["answers"].items())
    dialect.answers.push_back(read_answer(item, dialect.limited_by, fields));
  dialect.errors_in_streams = std::ranges::any_of(dialect.answers, &AnswerRule::in_stream);
  for (const Node& item : upstream["wait_hints"].items()) {
    item.allow({"field", "pattern"});
    dialect.wait_hints.push_back(
        {fields.tag(item.require("field", "error.retry_after").text()), pattern(item["pattern"])});
  }
  read_follow_ups(upstream["follow_ups"], dialect);
  return dialect;
}

}  // namespace penstock::config
