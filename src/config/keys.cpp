#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <unordered_set>

#include "config/sections.h"

namespace penstock::config {
namespace {

constexpr std::size_t most_keys = 100000;
constexpr std::size_t longest_key = 16384;

bool is_printable(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c < 0x7f; });
}

// Keys are pasted with the quotes and commas of wherever they came from.
std::string_view unwrap(std::string_view text) {
  text = http::trim(text);
  if (text.ends_with(',')) text = http::trim(text.substr(0, text.size() - 1));
  const bool quoted = text.size() >= 2 && text.front() == text.back() && (text.front() == '"' || text.front() == '\'');
  return quoted ? text.substr(1, text.size() - 2) : text;
}

// Text that is plainly not a key, and would be sent as one.
bool is_mistaken(std::string_view value) {
  static const providers::Pattern mistakes(
      R"(^\$[A-Z_][A-Z0-9_]*$|^[A-Z][A-Z0-9]*_[A-Z0-9_]+=[^=]|^[\[\]{}]|^[^=]+;[^=]+$)");
  return mistakes.matches(value);
}

void read_key_file(const Node& node, std::vector<Key>& keys) {
  const std::size_t errors = node.source().errors.size();
  const std::size_t before = keys.size();
  std::string text = boost::replace_all_copy(node.file_contents(), "\r\n", "\n");
  std::ranges::replace(text, '\r', '\n');
  std::ranges::replace(text, '\t', ' ');
  boost::replace_all(text, "\xC2\xA0", " ");
  std::string_view rest = text;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = http::trim(http::take_until(rest, '\n'));
    const std::string_view value = unwrap(line.substr(0, line.find(" #")));
    if (line.starts_with('#') || value.empty()) continue;
    if (!is_printable(value) || value.size() > longest_key || value.find_first_of(" ,") != std::string_view::npos) {
      node.source().fail(node.path().string(), number,
                         "this is not one key: it holds a space, a comma or a character outside ASCII; put one key on "
                         "each line, and start comments with #");
    }
    if (is_mistaken(value)) {
      node.source().fail(node.path().string(), number,
                         "this is not a bare key; put one key on each line, with no NAME=, $, brackets or semicolons");
    }
    keys.push_back({.value = std::string(value)});
  }
  if (keys.size() == before && node.source().errors.size() == errors) {
    node.fail(fmt::format("{} holds no keys; put one key on each line", node.spelling()));
  }
}

Key read_key(const Node& node) {
  Key key;
  const bool detailed = node.is_map() && !(node["file"] && node.entries().size() == 1);
  if (detailed) {
    node.allow({"name", "value", "account", "limits", "url", "headers"});
    key.named = static_cast<bool>(node["name"]);
    key.name = node["name"].text();
    if (key.named) check_name(node["name"], key.name);
    key.account = node["account"].text();
    if (node["limits"]) key.limits = read_limits(node["limits"]);
    if (key.limits && std::ranges::count(*key.limits, pacing::Scope::upstream, &pacing::Limit::scope) > 0) {
      node["limits"].fail("a key's limits cannot have `scope: upstream`; move that one to the upstream's `limits`");
    }
    key.url = read_url(node["url"]);
    key.headers = read_fields(node["headers"]);
  }
  const Node& value = detailed ? node.require("value", "${API_KEY}") : node;
  key.value = value.secret();
  if (http::is_field_value(key.value) &&
      (!is_printable(key.value) || (node.is_map() && key.value.size() > longest_key)))
    value.fail("a key must be ASCII and at most 16 KB; copy it again");
  if (key.named && key.name == key.value)
    node["name"].fail("a key's name is shown in logs, so it must differ from its value");
  return key;
}

}  // namespace

std::vector<Key> read_keys(const Node& upstream) {
  std::vector<Key> given;
  const Node& list = upstream["keys"];
  for (const Node& item : list.items()) {
    const Key key = read_key(item);
    if (is_mistaken(key.value))
      item.fail("this is not a bare key; write a variable as ${NAME}, and put commas between keys");
    if (item.is_map() || key.value.empty()) given.push_back(key);
    for (std::string_view rest = item.is_map() ? std::string_view() : key.value; !rest.empty();) {
      if (const auto value = unwrap(http::take_until(rest, ',')); !value.empty())
        given.push_back({.value = std::string(value)});
    }
  }
  const Node& file = upstream["keys_file"];
  if (file) read_key_file(file, given);
  // An empty list must not quietly turn into passing clients' credentials through.

  if (given.empty() && !file && (list.is_written() || file.is_written())) {
    (list.is_written() ? list : file)
        .fail("no key is given; add one, or remove this setting to pass clients' own credentials through");
  }

  std::vector<Key> keys;
  std::unordered_set<std::string> values;
  std::unordered_set<std::string> names;
  for (const Key& key : given) {
    if (key.named && !names.insert(key.name).second)
      list.fail(fmt::format("two keys are named {}; rename one", quoted_if_harmless(key.name)));
  }
  for (Key& key : given) {
    if (!values.insert(key.value + '\n' + (key.url ? key.url->authority + key.url->path : "")).second) continue;
    for (std::size_t number = keys.size() + 1; !key.named && (key.name.empty() || !names.insert(key.name).second);
         ++number) {
      key.name = fmt::format("key-{}", number);
    }
    keys.push_back(std::move(key));
  }
  if (keys.size() > most_keys) upstream.fail("an upstream may have at most 100,000 keys");
  return keys;
}

}  // namespace penstock::config
