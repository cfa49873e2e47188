#pragma once

#include <span>
#include <string>
#include <vector>

namespace penstock::providers {

using Secrets = std::vector<std::string>;

// Overwrites each secret with as many asterisks, so that lengths stay true. Returns whether there was one.
bool redact(std::span<char> text, const Secrets& secrets);

// The same for a stream, where a secret may straddle two pieces.
//
// Holding back every ending that could begin a secret would stall streams, so up to three such characters are let go.
class Redactor {
 public:
  void start(const Secrets& secrets);

  // Returns what may be sent now: usually `piece` itself, otherwise text that lasts until the next call.
  // Nothing is held back at the end of a message, whose reader must not wait for the next.
  std::string_view pass(std::string_view piece, bool ends_message = false);
  // Returns what was held back.
  std::string_view finish();
  bool holds_back() const { return tail_.size() > tail_sent_; }
  bool found_secret() const { return found_; }

 private:
  std::size_t open_ending(std::string_view text) const;

  const Secrets* secrets_ = nullptr;
  std::string tail_;  // the beginning of a secret, perhaps
  std::size_t tail_sent_ = 0;
  std::string scratch_;
  bool found_ = false;
};

}  // namespace penstock::providers
