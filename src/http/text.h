#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace penstock::http {

// A byte buffer whose appends are inlined and whose storage is never zeroed. It is reused from message to message.
class Buffer {
 public:
  void append(std::string_view text) {
    if (text.empty()) return;
    std::memcpy(extend(text.size()), text.data(), text.size());
  }
  template <typename... Parts>
  void add(const Parts&... parts) {
    (append(parts), ...);
  }
  void append_number(std::uint64_t value, int base = 10);

  char* extend(std::size_t count) {
    if (capacity_ - size_ < count) grow(count);
    size_ += count;
    return data_.get() + size_ - count;
  }
  void truncate(std::size_t size) { size_ = size; }
  void clear() { size_ = 0; }
  void drop_front(std::size_t count);
  // Empties it, and frees its storage if that is larger than `keep`.
  void release(std::size_t keep = 0) {
    size_ = 0;
    if (capacity_ > keep) *this = {};
  }
  void reserve(std::size_t capacity);

  char* data() { return data_.get(); }
  std::string_view view() const { return {data_.get(), size_}; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

 private:
  void grow(std::size_t count);

  std::unique_ptr<char[]> data_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }

constexpr bool iequals(std::string_view left, std::string_view right) {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](char a, char b) { return a == b || to_lower(a) == to_lower(b); });
}

constexpr bool istarts_with(std::string_view text, std::string_view prefix) {
  return iequals(text.substr(0, prefix.size()), prefix);
}

constexpr std::string_view trim(std::string_view text) {
  const auto first = text.find_first_not_of(" \t\r\n");
  return first == std::string_view::npos ? std::string_view()
                                         : text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

// Returns what comes before the first `separator`, and leaves in `rest` what comes after.
constexpr std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), part.size() + 1));
  return part;
}

// Whether a comma-separated field value holds `token`.
constexpr bool list_has(std::string_view list, std::string_view token) {
  while (!list.empty()) {
    if (iequals(trim(take_until(list, ',')), token)) return true;
  }
  return false;
}

// `text.find(word)` for a word of two bytes or more, several times faster on prose and JSON.
std::size_t find(std::string_view text, std::string_view word);

std::string lower(std::string_view text);
// A finite decimal that is not negative and fills all of `text`.
std::optional<double> parse_number(std::string_view text);
// Seconds in `250ms`, `6m0s`, `1.5 hours` and the like. A bare number is not a duration, except `0`.
std::optional<double> parse_duration(std::string_view text);
// `4m`, `1h30m`, `250ms`.
std::string format_duration(double seconds);

bool is_token(std::string_view text);
bool is_field_value(std::string_view text);

}  // namespace penstock::http
