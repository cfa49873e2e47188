#include "admin/admin.h"

#include "proxy/access.h"

namespace penstock::admin {
namespace {

struct Page {
  std::string_view path;
  std::string_view file;
  std::string_view type;
};

constexpr std::array<Page, 4> pages{{
    {"/", "page", "text/html; charset=utf-8"},
    {"/style.css", "style", "text/css; charset=utf-8"},
    {"/script.js", "script", "text/javascript; charset=utf-8"},
    {"/chart.js", "chart", "text/javascript; charset=utf-8"},
}};

// A browser sends it as the password of Basic credentials.
bool has_token(const http::Head& request, std::string_view token) {
  std::string_view value = request.get(http::Field::authorization);
  const std::string_view scheme = http::take_until(value, ' ');
  if (!http::iequals(scheme, "basic")) return proxy::same_secret(http::trim(value), token);
  const std::string pair = http::base64_decode(value).value_or("");
  return proxy::same_secret(std::string_view(pair).substr(pair.find(':') + 1), token);
}

}  // namespace

std::optional<Reply> Admin::guard(const http::Head& request, bool is_from_this_machine) const {
  const config::Settings& settings = *server_.routes().settings;
  if (proxy::is_from_foreign_page(request))
    return Reply{403, "Other sites may not use the admin port. Type its address into the browser yourself.\n"};
  if (!settings.admin_token.empty()) {
    if (has_token(request, settings.admin_token)) return std::nullopt;
    return Reply{.status = 401,
                 .body = "This needs admin.token: as a bearer token, or as the password in a browser.\n",
                 .fields = "WWW-Authenticate: Basic realm=\"Penstock\"\r\n"};
  }
  if (is_from_this_machine && proxy::is_own_host(request.get(http::Field::host), settings, true)) return std::nullopt;
  return Reply{403, "Without admin.token, this is served only on loopback, by a loopback name.\n"};
}

Reply Admin::answer(const http::Head& request, bool is_from_this_machine) const {
  const std::string_view path = request.target().substr(0, request.target().find('?'));
  const bool reads = request.method() == "GET" || request.method() == "HEAD";
  if (reads && path == "/healthz") return {200, "ok\n"};
  if (reads && path == "/readyz") return vitals_().ready ? Reply{200, "ready\n"} : Reply{503, "shutting down\n"};
  if (reads && path == "/metrics")
    return {200, metrics_text(server_, vitals_()), "text/plain; version=0.0.4; charset=utf-8"};
  if (auto refused = guard(request, is_from_this_machine)) return *refused;
  if (request.method() == "POST") return change(path);
  if (!reads)
    return {.status = 405, .body = "Use GET, or POST for a change.\n", .fields = "Allow: GET, HEAD, POST\r\n"};
  if (path == "/status") return {200, status_json(server_, vitals_()), "application/json"};

  const auto* const page = std::ranges::find(pages, path, &Page::path);
  if (page == pages.end()) return {404, "Not found. Try /, /status, /metrics, /healthz or /readyz.\n"};
  return {200, std::string(std::ranges::find(dashboard_files(), page->file, &config::EmbeddedFile::name)->text),
          page->type, "Content-Security-Policy: default-src 'self'; img-src data:; frame-ancestors 'none'\r\n"};
}

Reply Admin::change(std::string_view path) const {
  if (path == "/reload") {
    const std::string error = reload_();
    return error.empty() ? Reply{200, "Reloaded.\n"} : Reply{409, "The old settings hold.\n" + error + '\n'};
  }
  const auto next = [&] { return http::percent_decode(http::take_until(path, '/')); };
  next();
  const proxy::Route* route = next() == "upstreams" ? server_.routes().find(next()) : nullptr;
  if (route == nullptr) return {404, "No such upstream.\n"};
  if (path == "pause" || path == "resume") {
    route->upstream->set_paused(path == "pause");
    return {200, path == "pause" ? "Paused: calls wait in line.\n" : "Resumed.\n"};
  }
  const std::string key = next() == "keys" ? next() : "";
  if (path != "disable" && path != "enable") return {404, "No such action.\n"};
  if (!route->upstream->set_key_disabled(key, path == "disable"))
    return {404, "No such key. Use its name, as `penstock status` shows it.\n"};
  return {200, path == "disable" ? "Disabled.\n" : "Enabled.\n"};
}

}  // namespace penstock::admin
