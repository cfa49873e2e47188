#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace penstock::config {

using Environment = std::function<std::optional<std::string>(const std::string& name)>;
std::optional<std::string> process_environment(const std::string& name);

// What one reading of a configuration has met: its files and its errors.
struct Source {
  static constexpr std::size_t most_file_bytes = 16 << 20;

  // Returns its text without a byte-order mark, or says in `why` what is wrong.
  std::optional<std::string> read(const std::filesystem::path& path, std::string& why);
  void fail(const std::string& file, int line, const std::string& message);

  Environment environment;
  std::vector<std::string> errors;  // `file:line: what is wrong and how to fix it`
  std::vector<std::filesystem::path> files;
  std::uint64_t digest = 0;  // of all that was read
};

}  // namespace penstock::config
