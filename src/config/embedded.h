#pragma once

#include <span>
#include <string_view>

namespace penstock::config {

// A file that the build put into the binary. Its name has no folder and no ending.
struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

std::span<const EmbeddedFile> embedded_presets();

}  // namespace penstock::config
