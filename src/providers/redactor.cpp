#include "providers/redactor.h"

#include <algorithm>

#include "http/text.h"

namespace penstock::providers {
namespace {

constexpr std::size_t harmless_prefix = 3;

}  // namespace

bool redact(std::span<char> text, const Secrets& secrets) {
  bool found = false;
  for (const std::string& secret : secrets) {
    for (std::span<char> rest = text; !rest.empty();) {
      const std::size_t at = http::find({rest.data(), rest.size()}, secret);
      if (at == std::string_view::npos) break;
      std::ranges::fill(rest.subspan(at, secret.size()), '*');
      rest = rest.subspan(at + secret.size());
      found = true;
    }
  }
  return found;
}

void Redactor::start(const Secrets& secrets) {
  secrets_ = &secrets;
  tail_.clear();
  tail_sent_ = 0;
  found_ = false;
}

// The length of the longest ending of `text` that begins a secret.
std::size_t Redactor::open_ending(std::string_view text) const {
  std::size_t longest = 0;
  for (const std::string_view secret : *secrets_) {
    std::size_t at = text.size() - std::min(text.size(), secret.size() - 1);
    while ((at = text.find(secret[0], at)) != std::string_view::npos && !secret.starts_with(text.substr(at))) ++at;
    if (at != std::string_view::npos) longest = std::max(longest, text.size() - at);
  }
  return longest;
}

std::string_view Redactor::pass(std::string_view piece, bool ends_message) {
  const auto is_in_piece = [&](const std::string& secret) {
    return http::find(piece, secret) != std::string_view::npos;
  };
  std::string_view text = piece;
  if (!tail_.empty() || std::ranges::any_of(*secrets_, is_in_piece)) {
    scratch_.assign(tail_).append(piece);
    found_ = redact(scratch_, *secrets_) || found_;
    text = scratch_;
  }
  const std::size_t sent = tail_sent_;
  const std::size_t open = open_ending(text);
  const std::size_t end = std::max(sent, !ends_message && open > harmless_prefix ? text.size() - open : text.size());
  tail_ = text.substr(text.size() - open);
  tail_sent_ = end - (text.size() - open);
  return text.substr(sent, end - sent);
}

std::string_view Redactor::finish() { return std::string_view(tail_).substr(tail_sent_); }

}  // namespace penstock::providers
