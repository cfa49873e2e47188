#include <fmt/format.h>

#include <fstream>

#include "cli/commands.h"
#include "config/load.h"

namespace penstock::cli {

int init(const std::vector<std::string>& providers, const std::string& file) {
  const std::string text =
      "# Penstock reads this file again whenever it changes. Keys stay out of it: ${NAME} is a variable.\n"
      "listen: 127.0.0.1:8787\n\n" +
      config::starter_config(providers, false) +
      "    # Limits are learned from the provider's answers. State the ones that you must never pass.\n"
      "    # These replace any that the preset has.\n"
      "    # limits:\n"
      "    #   - {requests: 500, per: 1m}\n";
  if (file == "-") {
    fmt::print("{}", text);
    return 0;
  }
  if (std::filesystem::exists(file))
    throw std::runtime_error(fmt::format("{} exists already; name another file with -o", file));
  if (!(std::ofstream(file) << text << std::flush))
    throw std::runtime_error(fmt::format("cannot write {}; name another file with -o", file));
  fmt::print("Wrote {0}. Export the variables that it names, then run: penstock serve -c {0}\n", file);
  return 0;
}

}  // namespace penstock::cli
