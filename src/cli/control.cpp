#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/fetch.h"
#include "config/load.h"

namespace penstock::cli {

Answer ask_admin(const AdminOptions& options, std::string_view method, std::string_view path) {
  config::AdminAccess access = config::admin_access(options.file, options.admin);
  if (access.address.host == "0.0.0.0" || access.address.host == "::")
    access.address.host = access.address.host == "::" ? "::1" : "127.0.0.1";
  constexpr net::Seconds timeout = 10;
  net::Loop loop;
  Fetcher fetcher(loop, access.address, timeout);
  Answer result;
  fetcher.fetch(method, path, access.token, [&](Answer answer) {
    result = std::move(answer);
    loop.stop();
  });
  loop.run();
  if (result.status == 0) {
    throw std::runtime_error(
        fmt::format("no proxy answers at {}: {}. Start one, or name its admin port with --admin or -c",
                    access.address.text(), result.body));
  }
  if (result.status == 401)
    throw std::runtime_error(
        "the proxy needs its admin token; set PENSTOCK_ADMIN_TOKEN, or name its configuration with -c");
  if (result.status != 200) throw std::runtime_error(std::string(http::trim(result.body)));
  return result;
}

int control(const AdminOptions& options, const std::string& method, const std::string& path) {
  fmt::print("{}", ask_admin(options, method, path).body);
  return 0;
}

}  // namespace penstock::cli
