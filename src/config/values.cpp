#include <fmt/format.h>

#include "config/pem.h"
#include "config/sections.h"

namespace penstock::config {
namespace {

// Nothing if it is not given or cannot be read.
std::optional<std::string> pem_file(const Node& node) {
  if (!node) return std::nullopt;
  const std::size_t errors = node.source().errors.size();
  std::string text = (node.is_map() ? node.allow({"file"}).require("file", "PATH") : node).file_contents();
  return node.source().errors.size() == errors ? std::optional(std::move(text)) : std::nullopt;
}

}  // namespace

std::string Address::text() const {
  if (!socket_path.empty()) return "unix:" + socket_path;
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

Address read_address(const Node& node, Address fallback) {
  const std::string text = node.text();
  if (!node) return fallback;
  if (text.starts_with("unix:")) return {{}, 0, (node.directory() / text.substr(5)).string()};
  const auto url = http::parse_authority(text.starts_with(':')      ? "0.0.0.0" + text
                                         : http::parse_number(text) ? "127.0.0.1:" + text
                                                                    : text);
  if (url && url->names_port && (url->host == "localhost" || http::is_ip_address(url->host))) {
    return {url->host == "localhost" ? "127.0.0.1" : url->host, url->port, {}};
  }
  node.fail("`listen` must be an IP address and a port, such as 127.0.0.1:8787 or \"[::1]:8787\", or unix:PATH");
  return fallback;
}

std::string read_certificates(const Node& node) {
  const auto text = pem_file(node);
  if (text && certificates_in(*text).empty()) {
    node.fail(fmt::format("`{}` must name a PEM file with a certificate, which starts with -----BEGIN CERTIFICATE-----",
                          node.name()));
  }
  return text.value_or("");
}

Identity read_identity(const Node& node) {
  node.allow({"cert", "key"});
  const std::string certificate = read_certificates(node.require("cert", "cert.pem"));
  const auto key = pem_file(node.require("key", "key.pem"));
  const auto chain = certificates_in(certificate);
  if (key && !chain.empty() && !is_key_of(private_key_in(*key), chain.front())) {
    node["key"].fail("`key` must name a PEM file with the certificate's own private key, and no passphrase");
  }
  return {certificate, key.value_or("")};
}

std::optional<http::Url> read_url(const Node& node) {
  if (!node) return std::nullopt;
  auto url = http::parse_url(node.text());
  if (!url || (url->scheme != "http" && url->scheme != "https") || url->port == 0) {
    node.fail("`url` must start with https:// or http:// and name a host, as in https://api.example.com/v2");
  } else if (url->user || url->has_query) {
    node.fail("`url` must hold no user, password, query or fragment; put credentials in `keys` and `auth`");
  }
  return url;
}

Fields read_fields(const Node& node) {
  Fields fields;
  for (const Node& entry : node.entries()) {
    if (!http::is_token(entry.name()) ||
        http::list_has("host,content-length,transfer-encoding,connection,upgrade", entry.name())) {
      entry.fail("this cannot be set as a header; use a name such as OpenAI-Project");
    }
    fields.emplace_back(entry.name(), entry.secret());
  }
  return fields;
}

void check_name(const Node& where, const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '@';
  };
  if (name.empty() || name.size() > 64 || name.starts_with('.') || !std::ranges::all_of(name, is_plain)) {
    where.fail("a name must be 1 to 64 letters, digits, dashes, underscores or dots, such as team-b");
  }
}

}  // namespace penstock::config
