#include <fmt/format.h>

#include "config/embedded.h"
#include "config/sections.h"
#include "pacing/key_pool.h"

namespace penstock::config {
namespace {

constexpr std::string_view standard_preset = "standard";

Node read_provider(const Node& provider) {
  if (provider.text().ends_with(".yaml") || provider.text().ends_with(".yml")) {
    const std::string text = provider.file_contents();
    if (text.empty()) return {};
    return Node::parse(text,
                       Node::Document{&provider.source(), provider.path().string(), provider.path().parent_path()});
  }
  const auto names = provider_names();
  const std::size_t index = provider.choice(names, names.size());
  return index < names.size() ? read_preset(names[index], provider.source()) : Node();
}

pacing::ControllerSettings read_concurrency(const Node& node) {
  using Kind = pacing::ControllerSettings::Kind;
  node.allow({"controller", "min", "max", "initial", "step", "cut", "target", "kp", "ki", "kd"});
  pacing::ControllerSettings settings;
  settings.kind = node["controller"].choice({"aimd", "pid", "fixed"}, Kind::aimd);
  settings.max = node["max"].whole(settings.max, 1, 1e6);
  settings.min = node["min"].whole(settings.min, 1, settings.max);
  settings.initial =
      node["initial"].whole(std::clamp(settings.initial, settings.min, settings.max), settings.min, settings.max);
  settings.step = node["step"].number(settings.step, 0.01, 1e4);
  settings.cut = node["cut"].share(settings.cut);
  settings.target = node["target"].share(settings.target);
  settings.kp = node["kp"].number(settings.kp, 0, 100);
  settings.ki = node["ki"].number(settings.ki, 0, 100);
  settings.kd = node["kd"].number(settings.kd, 0, 100);
  for (const char* name : {"step", "cut"}) {
    if (settings.kind != Kind::aimd) node[name].fail(fmt::format("`{}` needs `controller: aimd`", name));
  }
  for (const char* name : {"target", "kp", "ki", "kd"}) {
    if (settings.kind != Kind::pid) node[name].fail(fmt::format("`{}` needs `controller: pid`", name));
  }
  return settings;
}

void read_waiting(const Node& node, Upstream& upstream) {
  const Node& queue = node["queue"].allow({"max_wait", "max_size", "reserve"});
  upstream.max_wait = queue["max_wait"].duration(upstream.max_wait, 0);
  upstream.max_queue =
      static_cast<std::size_t>(queue["max_size"].whole(static_cast<double>(upstream.max_queue), 0, 1e7));
  upstream.reserve = queue["reserve"].share(upstream.reserve);
  const Node& retry = node["retry"].allow({"attempts", "refusals"});
  upstream.retry.attempts = static_cast<int>(retry["attempts"].whole(upstream.retry.attempts, 1, 100));
  upstream.retry.refusals = static_cast<int>(retry["refusals"].whole(upstream.retry.refusals, 1, 1000));
  const Node& timeouts = node["timeouts"].allow({"connect", "response", "idle"});
  upstream.timeouts.connect = timeouts["connect"].duration(upstream.timeouts.connect);
  upstream.timeouts.response = timeouts["response"].duration(upstream.timeouts.response);
  upstream.timeouts.idle = timeouts["idle"].duration(upstream.timeouts.idle);
}

void read_connection(const Node& node, Upstream& upstream) {
  const bool keys_have_urls =
      !upstream.keys.empty() && std::ranges::all_of(upstream.keys, [](const Key& key) { return key.url.has_value(); });
  if (keys_have_urls && !node["url"]) {
    upstream.url = *upstream.keys.front().url;
  } else {
    upstream.url = read_url(node.require("url", "https://api.example.com")).value_or(http::Url{});
  }
  upstream.base_path = node["base_path"].text();
  if (node["listen"]) upstream.listen = read_address(node["listen"], {});
  upstream.trusted = read_certificates(node["ca_file"]);
  upstream.client_tls = read_identity(node["client_tls"]);
  upstream.headers = read_fields(node["headers"]);
  if (!node["proxy"]) return;
  const std::string proxy = node["proxy"].secret();
  upstream.proxy.emplace(http::iequals(proxy, "none") ? std::nullopt : http::parse_url(proxy));
  if (!http::iequals(proxy, "none") && upstream.proxy->value_or(http::Url{}).scheme != "http") {
    node["proxy"].fail("`proxy` must be `none` or a URL such as http://proxy.example:3128");
  }
}

void check_matches(const Node& node, const Upstream& upstream) {
  std::vector<pacing::Match> distinct;
  const auto note = [&](const std::vector<pacing::Limit>& limits) {
    for (const pacing::Limit& limit : limits) {
      const bool is_new = !limit.match.empty() && std::ranges::count(distinct, limit.match) == 0;
      if (is_new && distinct.size() <= pacing::KeyPool::most_matches) distinct.push_back(limit.match);
    }
  };
  note(upstream.limits);
  for (const Key& key : upstream.keys) {
    if (key.limits) note(*key.limits);
  }
  if (distinct.size() > pacing::KeyPool::most_matches)
    node.fail("an upstream may have at most 64 different `match` settings; use `by: resource`");
}

}  // namespace

std::vector<std::string_view> provider_names() {
  std::vector<std::string_view> names;
  for (const EmbeddedFile& file : embedded_presets()) {
    if (file.name != standard_preset) names.push_back(file.name);
  }
  return names;
}

Node read_preset(std::string_view name, Source& source) {
  const EmbeddedFile& file = *std::ranges::find(embedded_presets(), name, &EmbeddedFile::name);
  return Node::parse(std::string(file.text), Node::Document{&source, fmt::format("<preset {}>", name), ""});
}

Upstream read_upstream(const Node& written) {
  Upstream upstream;
  upstream.name = written.name();
  check_name(written, upstream.name);
  if (!written.is_map()) {
    written.fail("an upstream needs settings under it, such as `provider: openai` or `url: https://api.example.com`");
    return upstream;
  }
  Node node = written;
  node.inherit(read_provider(written["provider"]));
  node.inherit(read_preset(standard_preset, written.source()));
  node.allow({"provider",   "url",        "listen",        "ca_file",      "client_tls",   "proxy",      "headers",
              "auth",       "keys",       "keys_file",     "limits",       "concurrency",  "queue",      "retry",
              "timeouts",   "base_path",  "key_variables", "url_variable", "drop_headers", "drop_query", "drop_form",
              "error_body", "limited_by", "model",         "resources",    "tokens",       "meters",     "quota_used",
              "quota_left", "answers",    "wait_hints",    "follow_ups"});

  upstream.keys = read_keys(node);
  read_connection(node, upstream);
  upstream.limits = read_limits(node["limits"]);
  check_matches(node, upstream);
  upstream.concurrency = read_concurrency(node["concurrency"]);
  read_waiting(node, upstream);
  upstream.dialect = read_dialect(node);
  return upstream;
}

}  // namespace penstock::config
