#include "config/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "pacing/types.h"

namespace penstock::config {

std::optional<std::string> process_environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

std::optional<std::string> Source::read(const std::filesystem::path& path, std::string& why) {
  files.push_back(path);
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 65536> block; file && text.size() <= most_file_bytes;) {
    file.read(block.data(), block.size());
    text.append(block.data(), static_cast<std::size_t>(file.gcount()));
  }
  digest = pacing::mix(digest, pacing::hash_of(text));
  if (text.size() > most_file_bytes) {
    why = "it is over 16 MB";
  } else if (!file.eof()) {
    why = std::strerror(errno);
  } else if (text.find('\0') != std::string::npos) {
    why = "it is UTF-16 or binary; save it as UTF-8";
  } else {
    if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
    return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
  }
  return std::nullopt;
}

void Source::fail(const std::string& file, int line, const std::string& message) {
  constexpr std::size_t most_errors = 100;
  std::string error = fmt::format("{}:{}: {}", file, line, message);
  if (errors.size() < most_errors && std::ranges::count(errors, error) == 0) errors.push_back(std::move(error));
}

}  // namespace penstock::config
