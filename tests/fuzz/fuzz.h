#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "config/load.h"
#include "config/sections.h"

namespace penstock::fuzz {

void run(std::string_view input);

inline void require(bool holds) {
  if (!holds) std::abort();
}

inline config::Loaded load(const std::string& text) {
  return config::load_text(text, "/nonexistent/penstock.yaml", [](const std::string& name) {
    return name == "SET" ? std::optional<std::string>("value") : std::nullopt;
  });
}

// One of the presets, with a key.
inline const std::shared_ptr<const config::Upstream>& preset(char choice) {
  static const auto settings = [] {
    std::string text = "upstreams:\n  plain: {url: 'https://api.test/v2', keys: secret-key}\n";
    for (const std::string_view name : config::provider_names()) {
      text.append("  ")
          .append(name)
          .append(": {url: 'https://api.test/v2', keys: secret-key, provider: ")
          .append(name)
          .append("}\n");
    }
    return load(text).settings;
  }();
  return settings->upstreams[static_cast<unsigned char>(choice) % settings->upstreams.size()];
}

}  // namespace penstock::fuzz

// The first byte of each input is a choice, so an empty one is of no use.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size > 0) penstock::fuzz::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
