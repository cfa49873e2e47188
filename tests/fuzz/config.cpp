// Any text gives either settings that a scheduler takes, or errors that name a line.
#include <algorithm>

#include "fuzz.h"
#include "pacing/scheduler.h"
#include "proxy/route_builder.h"

namespace penstock::fuzz {

void run(std::string_view input) {
  const std::string text(input);
  // Settings that name files would have the fuzzer read this machine's.
  for (const char* word : {"file", "tls", ".y"}) {
    if (http::lower(text).find(word) != std::string::npos) return;
  }
  if (text.find('\\') != std::string::npos) return;
  const config::Loaded loaded = load(text);
  require(!loaded.settings != loaded.errors.empty());
  require(std::ranges::all_of(loaded.errors, [](const auto& error) { return error.find(": ") != std::string::npos; }));
  if (!loaded.settings) return;
  for (pacing::Policy& policy : proxy::RouteBuilder().plan(loaded.settings).policies) {
    pacing::Scheduler scheduler;
    scheduler.configure(0, std::move(policy));
    pacing::Call call;
    scheduler.submit(0, call);
    scheduler.finish(0, call);
  }
}

}  // namespace penstock::fuzz
