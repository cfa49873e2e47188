#include "config/load.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "config/sections.h"

namespace penstock::config {
namespace {

std::string default_state(const Environment& environment) {
  const std::string xdg = environment("XDG_STATE_HOME").value_or("");
  const std::string home = environment("HOME").value_or("");
  const std::filesystem::path base = xdg.starts_with('/') ? xdg : home.empty() ? "/var/lib" : home + "/.local/state";
  return (base / "penstock" / "state.db").string();
}

std::string read_state(const Node& node, const Environment& environment) {
  if (!node) return default_state(environment);
  return http::iequals(node.text(), "none") ? "" : node.path().string();
}

Client read_client(const Node& node, const Settings& settings) {
  node.allow({"name", "token", "priority", "weight", "upstreams"});
  Client client{node.require("name", "web").text(), node.require("token", "${WEB_TOKEN}").secret()};
  if (node["name"]) check_name(node["name"], client.name);
  client.priority = static_cast<pacing::Priority>(node["priority"].choice(pacing::priority_names, 1));
  client.weight = node["weight"].number(1, 0.001, 1e6);
  client.upstreams = node["upstreams"].texts();
  if (node["upstreams"] && client.upstreams.empty())
    node["upstreams"].fail("`upstreams` is empty; name one, or remove it to allow all");
  for (const std::string& name : client.upstreams) {
    if (std::ranges::any_of(settings.upstreams, [&](const auto& upstream) { return upstream->name == name; })) continue;
    node["upstreams"].fail(
        fmt::format("no upstream is named {}; use a name from `upstreams`", quoted_if_harmless(name)));
  }
  for (const Client& other : settings.clients) {
    if (other.name == client.name) node["name"].fail("two clients have this name; rename one");
    if (other.token == client.token && !client.token.empty())
      node["token"].fail("two clients have this token; give each its own");
  }
  return client;
}

void read_process(const Node& root, Settings& settings) {
  const Node& drain = root["drain"].allow({"delay", "timeout"});
  settings.drain_delay = drain["delay"].duration(settings.drain_delay, 0);
  settings.drain_timeout = drain["timeout"].duration(settings.drain_timeout, 0);
  const Node& body = root["body"].allow({"max", "memory", "total", "directory"});
  settings.body.max = body["max"].bytes(settings.body.max);
  settings.body.memory = body["memory"].bytes(settings.body.memory);
  settings.body.total = body["total"].bytes(std::max(settings.body.total, settings.body.max));
  settings.body.directory =
      body["directory"] ? body["directory"].path().string() : root.source().environment("TMPDIR").value_or("/tmp");
  const Node& connections = root["connections"].allow({"max", "head_timeout", "idle_timeout"});
  settings.max_connections =
      static_cast<std::size_t>(connections["max"].whole(static_cast<double>(settings.max_connections), 1, 1e7));
  settings.client_head_timeout = connections["head_timeout"].duration(settings.client_head_timeout);
  settings.client_idle_timeout = connections["idle_timeout"].duration(settings.client_idle_timeout);
  settings.threads = static_cast<unsigned>(root["threads"].whole(0, 1, 256));
  settings.store = read_store(root["state"]);
  if (!settings.store) settings.state = read_state(root["state"], root.source().environment);
  const Node& log = root["log"].allow({"format", "access"});
  settings.log = {log["format"].choice({"text", "json"}, 0) == 1, log["access"].flag(false)};
}

void check_listeners(const Node& root, const Settings& settings) {
  std::vector<Address> taken{settings.admin_listen};
  const auto check = [&](const Address& address, const Node& where) {
    const bool is_fixed = address.port != 0 || !address.socket_path.empty();
    if (is_fixed && std::ranges::count(taken, address) > 0) {
      (where ? where : root["admin"])
          .fail(fmt::format("{} is used twice; give each listener a port of its own", address.text()));
    }
    taken.push_back(address);
    if (!address.is_local() && settings.clients.empty() && !settings.allow_anonymous) {
      where.fail(
          "anyone who can reach this address could spend your keys; add `clients`, or set `allow_anonymous: true`");
    }
  };
  check(settings.listen, root["listen"]);
  for (const auto& upstream : settings.upstreams) {
    if (upstream->listen) check(*upstream->listen, root["upstreams"][upstream->name]["listen"]);
  }
}

Settings read_settings(const Node& root) {
  root.allow({"listen", "admin", "tls", "drain", "body", "connections", "threads", "state", "log", "allow_anonymous",
              "hosts", "clients", "upstreams", "$schema"});
  Settings settings;
  settings.listen = read_address(root["listen"], settings.listen);
  const Node& admin = root["admin"].allow({"listen", "token"});
  settings.admin_listen = read_address(admin["listen"], settings.admin_listen);
  settings.admin_token = admin["token"].secret();
  settings.tls = read_identity(root["tls"]);
  read_process(root, settings);
  settings.allow_anonymous = root["allow_anonymous"].flag(false);
  for (const std::string& host : root["hosts"].texts()) settings.hosts.push_back(http::lower(host));

  const Node& upstreams = root.require("upstreams", "{openai: {provider: openai, keys: [${OPENAI_API_KEY}]}}");
  for (const Node& node : upstreams.entries())
    settings.upstreams.push_back(std::make_shared<const Upstream>(read_upstream(node)));
  if (upstreams.is_map() && settings.upstreams.empty()) upstreams.fail("`upstreams` is empty; add at least one");
  for (const Node& node : root["clients"].items()) settings.clients.push_back(read_client(node, settings));
  check_listeners(root, settings);
  return settings;
}

void load_into(Loaded& loaded, const std::string& text, const std::filesystem::path& path) {
  const auto directory = std::filesystem::absolute(path).parent_path();
  Settings settings = read_settings(Node::parse(text, {&loaded, path.string(), directory}));
  const auto place = [](const std::string& error) {
    const std::string_view where = std::string_view(error).substr(0, error.find(": "));
    return std::pair(where.substr(0, where.rfind(':')), http::parse_number(where.substr(where.rfind(':') + 1)));
  };
  std::ranges::stable_sort(loaded.errors, {}, place);
  if (loaded.errors.empty()) loaded.settings = std::make_shared<const Settings>(std::move(settings));
}

}  // namespace

Loaded load_file(const std::filesystem::path& path, const Environment& environment) {
  Loaded loaded{{environment}};
  std::string why;
  if (const auto text = loaded.read(path, why)) {
    load_into(loaded, *text, path);
  } else {
    loaded.fail(path.string(), 1, fmt::format("cannot read this file: {}; `penstock init PROVIDER` writes one", why));
  }
  return loaded;
}

Loaded load_text(const std::string& text, const std::filesystem::path& path, const Environment& environment) {
  Loaded loaded{{environment}};
  load_into(loaded, text, path);
  return loaded;
}

AdminAccess admin_access(const std::string& file, const std::string& address, const Environment& environment) {
  Source source{environment};
  std::string why;
  const auto text = file.empty() ? "{}" : source.read(file, why);
  if (!text) throw std::invalid_argument(fmt::format("{}:1: cannot read this file: {}", file, why));
  const Node root =
      Node::parse(*text, {&source, file, std::filesystem::absolute(file.empty() ? "." : file).parent_path()});
  const std::string token = root["admin"]["token"].secret();
  source.errors.clear();
  const Node listen =
      address.empty() ? root["admin"]["listen"] : Node::parse(providers::json_quote(address), {&source, "--admin", {}});
  AdminAccess access{read_address(listen, Settings().admin_listen),
                     environment("PENSTOCK_ADMIN_TOKEN").value_or(token)};
  if (!source.errors.empty()) throw std::invalid_argument(source.errors.front());
  return access;
}

std::string starter_config(const std::vector<std::string>& providers, bool keys_must_be_set,
                           const Environment& environment) {
  const auto names = provider_names();
  const auto is_set = [&](const std::string& variable) { return !environment(variable).value_or("").empty(); };
  Source source{environment};
  std::string text = "upstreams:\n";
  for (const std::string& given : providers) {
    const auto name = std::ranges::find_if(names, [&](std::string_view each) { return same_name(each, given); });
    if (name == names.end()) {
      throw std::runtime_error(fmt::format("{} is not a provider; use one of: {}. For a file, use -c FILE",
                                           quoted_if_harmless(given), fmt::join(names, ", ")));
    }
    const Node preset = read_preset(*name, source);
    std::string prefix(*name);
    std::ranges::transform(prefix, prefix.begin(),
                           [](char c) { return c == '-' ? '_' : static_cast<char>(std::toupper(c)); });
    std::vector<std::string> variables = preset["key_variables"].texts();
    variables.insert(variables.begin(), prefix + "_API_KEYS");
    const auto variable = std::ranges::find_if(variables, is_set);
    if (variable == variables.end() && keys_must_be_set) {
      throw std::runtime_error(fmt::format("no key for {}; set {} (several, with commas between) or {}", *name,
                                           variables.front(), variables.at(1)));
    }
    text += fmt::format("  {0}:\n    provider: {0}\n    keys: ${{{1}}}  # one key, or several with commas between\n",
                        *name, variable == variables.end() ? variables.front() : *variable);
    const std::string url_variable = preset["url_variable"].text("PENSTOCK_" + prefix + "_URL");
    if (preset["url_variable"] || is_set(url_variable)) text += fmt::format("    url: ${{{}}}\n", url_variable);
  }
  return text;
}

}  // namespace penstock::config
