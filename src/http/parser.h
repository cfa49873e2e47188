#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "http/head.h"

namespace penstock::http {

inline constexpr std::size_t most_head_bytes = 64 * 1024;
inline constexpr std::size_t most_fields = 512;
inline constexpr std::size_t most_target_bytes = 32 * 1024;

// What is wrong with a message, as the status that a request would get for it.
struct Fault {
  int status = 0;
  std::string_view why;

  explicit operator bool() const { return status != 0; }
};

// Reads one message at a time with Beast's parser, and refuses the framings that Beast would misread.
// It copies no body byte and, once its Head has grown, allocates nothing.
class Parser {
 public:
  enum class Kind : std::uint8_t { request, response, response_to_head };

  Parser() = default;
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser();

  void start(Kind kind, Head& head);

  // Each takes what it can from the front of `input`. What it leaves must be offered again, with more behind it.
  // Returns whether the head is complete.
  bool read_head(std::string_view& input);
  // Returns the next piece of the body, or nothing if more input is needed.
  std::string_view read_body(std::string_view& input);
  // Says that the input has ended cleanly, and returns whether that ends the message.
  bool read_eof();

  bool done() const;
  bool ends_with_connection() const;
  Fault fault() const { return fault_; }

 private:
  class Engine;
  template <bool IsRequest>
  class BeastEngine;

  alignas(std::max_align_t) std::array<std::byte, 176> storage_;
  Engine* engine_ = nullptr;
  Fault fault_;
};

}  // namespace penstock::http
