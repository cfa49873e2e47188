#include "providers/pattern.h"

#include <re2/re2.h>

namespace penstock::providers {

Pattern::Pattern(const std::string& expression) : compiled_(std::make_shared<const RE2>(expression, RE2::Quiet)) {}

std::string Pattern::error() const { return compiled_->error(); }

bool Pattern::matches(std::string_view text) const {
  return !compiled_ || RE2::PartialMatch({text.data(), text.size()}, *compiled_);
}

std::optional<std::string> Pattern::extract(std::string_view text, std::string_view recipe) const {
  std::string result;
  if (!compiled_) return std::string(text);
  if (!RE2::Extract({text.data(), text.size()}, *compiled_, {recipe.data(), recipe.size()}, &result))
    return std::nullopt;
  return result;
}

}  // namespace penstock::providers
