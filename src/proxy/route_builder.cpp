#include "proxy/route_builder.h"

#include <fmt/format.h>

namespace penstock::proxy {
namespace {

using pacing::By;
using pacing::Limit;
using pacing::Unit;

std::string either_case(const config::Environment& environment, const std::string& name) {
  const std::string value = environment(http::lower(name)).value_or("");
  return value.empty() ? environment(name).value_or("") : value;
}

bool is_exempt(std::string_view exemptions, const http::Url& url) {
  while (!exemptions.empty()) {
    std::string entry = http::lower(http::trim(http::take_until(exemptions, ',')));
    if (entry == "*") return true;
    entry.erase(0, entry.find_first_not_of("*."));
    for (const std::string& name : {url.host, fmt::format("{}:{}", url.host, url.port)}) {
      if (!entry.empty() && (name == entry || name.ends_with('.' + entry))) return true;
    }
  }
  return false;
}

bool is_ourselves(const config::Settings& settings, const http::Url& proxy) {
  const auto is_it = [&](const config::Address& address) {
    return address.port == proxy.port && (http::is_loopback(proxy.host) || proxy.host == address.host);
  };
  return is_it(settings.listen) || std::ranges::any_of(settings.upstreams, [&](const auto& each) {
           return each->listen && is_it(*each->listen);
         });
}

Route route_for(const std::shared_ptr<const config::Upstream>& upstream) {
  const providers::Dialect& dialect = upstream->dialect;
  const auto any_limit = [&](const auto& test) {
    return std::ranges::any_of(upstream->limits, test) ||
           std::ranges::any_of(upstream->keys, [&](const config::Key& key) {
             return key.limits && std::ranges::any_of(*key.limits, test);
           });
  };
  const bool limits_tokens = any_limit([](const Limit& limit) { return limit.unit == Unit::tokens; });
  const bool meters_tokens =
      std::ranges::any_of(dialect.meters, [](const auto& meter) { return meter.unit != Unit::requests; });

  Route route{upstream};
  route.has_keys = !upstream->keys.empty();
  route.has_accounts = upstream->keys.size() > 1 && std::ranges::any_of(upstream->keys, [&](const config::Key& key) {
                         return key.account.empty() || key.account != upstream->keys.front().account;
                       });
  route.reads_model =
      dialect.limited_by == By::model || any_limit([](const Limit& limit) { return limit.by == By::model; });
  route.reads_resource =
      dialect.limited_by == By::resource || any_limit([](const Limit& limit) { return limit.by == By::resource; });
  route.reads_body =
      route.reads_model || limits_tokens || meters_tokens || (dialect.has_references && route.has_accounts);
  route.reads_usage =
      limits_tokens || std::ranges::count(dialect.meters, Unit::output_tokens, &providers::MeterSpec::unit) > 0;
  return route;
}

}  // namespace

std::optional<http::Url> outbound_proxy(const config::Settings& settings, const config::Upstream& upstream,
                                        const http::Url& url, const config::Environment& environment) {
  std::optional<http::Url> proxy = upstream.proxy.value_or(std::nullopt);
  const std::string variable = url.scheme == "https" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const std::string named = either_case(environment, variable);
  if (!upstream.proxy && !named.empty() && !http::is_loopback(url.host) &&
      !is_exempt(either_case(environment, "NO_PROXY"), url)) {
    proxy = http::parse_url(named.find("://") == std::string::npos ? "http://" + named : named);
    if (!proxy || proxy->scheme != "http") {
      throw std::runtime_error(fmt::format("{} must be an http:// URL; mend it, or set `proxy: none` on upstream {}",
                                           variable, upstream.name));
    }
  }
  return proxy && is_ourselves(settings, *proxy) ? std::nullopt : proxy;
}

RouteBuilder::Plan RouteBuilder::plan(std::shared_ptr<const config::Settings> settings) {
  Plan plan{std::make_shared<Routes>(), {}};
  Routes& routes = *plan.routes;
  for (const auto& upstream : settings->upstreams) routes.all.push_back(route_for(upstream));
  std::ranges::sort(routes.all, {}, [](const Route& route) { return route.settings->name; });
  for (const Route& route : routes.all) plan.policies.push_back(policy_for(*settings, *route.settings));
  for (const config::Client& client : settings->clients) {
    routes.clients.emplace(token_hash(client.token), &client);
    routes.secrets.insert(token_hash(client.token));
  }
  for (const auto& upstream : settings->upstreams) {
    for (const config::Key& key : upstream->keys) routes.secrets.insert(token_hash(key.value));
  }
  if (!settings->tls.empty())
    routes.tls = std::make_shared<net::TlsServer>(settings->tls.certificate, settings->tls.key);
  routes.settings = std::move(settings);
  return plan;
}

pacing::Policy RouteBuilder::policy_for(const config::Settings& settings, const config::Upstream& upstream) {
  pacing::Policy policy;
  for (const config::Key& key : upstream.keys) {
    const std::string fingerprint =
        providers::fingerprint(key.url ? key.value + '\n' + key.url->authority + key.url->path : key.value);
    policy.keys.push_back({key.name, fingerprint, key.named ? key.name : fingerprint, key.account, key.limits,
                           target_for(settings, upstream, &key)});
  }
  policy.own_keys = !upstream.keys.empty();
  if (!policy.own_keys)
    policy.keys.push_back({"client", "client", "client", {}, {}, target_for(settings, upstream, nullptr)});
  policy.limits = upstream.limits;
  policy.concurrency = upstream.concurrency;
  policy.learn_by = upstream.dialect.limited_by;
  policy.expects_readings = !upstream.dialect.meters.empty();
  policy.max_queue = upstream.max_queue;
  policy.reserve = upstream.reserve;
  return policy;
}

std::shared_ptr<const Target> RouteBuilder::target_for(const config::Settings& settings,
                                                       const config::Upstream& upstream, const config::Key* key) {
  auto target = std::make_shared<Target>();
  target->url = key != nullptr && key->url ? *key->url : upstream.url;
  target->origin = &origin_for(upstream, target->url, outbound_proxy(settings, upstream, target->url));
  target->target_prefix = target->url.path;
  target->fields = fmt::format("Host: {}\r\nVia: 1.1 {}\r\n", target->url.authority, via_name());
  if (target->origin->proxy && !target->origin->tls) {
    target->target_prefix.insert(0, "http://" + target->url.authority);
    target->fields += target->origin->proxy_authorization();
  }

  const auto add = [&](const config::Fields& fields) {
    for (const auto& [name, value] : fields) {
      if (std::ranges::count(target->replaced, http::FieldName::print_of(name)) > 0) continue;
      target->fields += fmt::format("{}: {}\r\n", name, value);
      target->replaced.push_back(http::FieldName::print_of(name));
    }
  };
  if (key != nullptr) add(key->headers);
  add(upstream.headers);
  if (key == nullptr) return target;

  const providers::Auth& auth = upstream.dialect.auth;
  target->credential = providers::Credential::make(auth, key->value);
  target->fields += target->credential.field;
  target->key_field = fmt::format("Penstock-Key: {}\r\n", key->name);
  if (auth.kind == providers::Auth::Kind::header) target->replaced.push_back(http::FieldName::print_of(auth.name));
  // Compressed frames could not be searched for the key.
  target->replaced.push_back(http::FieldName::print_of("Sec-WebSocket-Extensions"));
  for (const http::FieldName& name : upstream.dialect.drop_headers) target->replaced.push_back(name.print());
  return target;
}

const net::Origin& RouteBuilder::origin_for(const config::Upstream& upstream, const http::Url& url,
                                            const std::optional<http::Url>& proxy) {
  net::Origin origin{url.host, url.port, nullptr, proxy};
  const std::string identity = fmt::format("{} {} {} {} {} {} {}", url.scheme, url.host, url.port,
                                           proxy ? proxy->authority : "", origin.proxy_authorization(),
                                           std::hash<std::string>()(upstream.trusted), upstream.client_tls.certificate);
  if (const auto known = origins_.find(identity); known != origins_.end()) return known->second;
  if (url.scheme == "https")
    origin.tls = std::make_unique<net::TlsClient>(url.host, upstream.trusted, upstream.client_tls.certificate,
                                                  upstream.client_tls.key);
  return origins_.emplace(identity, std::move(origin)).first->second;
}

}  // namespace penstock::proxy
