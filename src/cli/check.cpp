#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/service.h"

namespace penstock::cli {

int check(const std::string& file) {
  const config::Loaded loaded = config::load_file(file);
  if (!loaded.settings) throw std::invalid_argument(all_errors(loaded));
  proxy::RouteBuilder().plan(loaded.settings);
  fmt::print("The configuration is valid.\n");
  for (const auto& upstream : loaded.settings->upstreams) {
    const std::size_t keys = upstream->keys.size();
    fmt::print("  {}: {}://{}{}, {} {}", upstream->name, upstream->url.scheme, upstream->url.authority,
               upstream->url.path, keys, keys == 1 ? "key" : "keys");
    for (const pacing::Limit& limit : upstream->limits) fmt::print("; {}", limit.label);
    fmt::print("\n");
  }
  return 0;
}

}  // namespace penstock::cli
