#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace penstock::providers {

// A regular expression in RE2's syntax, which runs in time linear in the text. It may match anywhere.
class Pattern {
 public:
  Pattern() = default;  // matches everything
  explicit Pattern(const std::string& expression);

  // Empty if the expression is sound.
  std::string error() const;
  bool empty() const { return !compiled_; }
  bool matches(std::string_view text) const;
  // `recipe` with \1, \2 and so on replaced by what the groups matched.
  std::optional<std::string> extract(std::string_view text, std::string_view recipe = "\\1") const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace penstock::providers
