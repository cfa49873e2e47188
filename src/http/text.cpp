#include "http/text.h"

#include <fmt/format.h>

#include <array>
#include <bit>
#include <charconv>
#include <cmath>

namespace penstock::http {
namespace {

struct TimeUnit {
  std::string_view symbol;
  std::string_view names;
  double seconds;
};

constexpr std::array<TimeUnit, 8> time_units{{
    {"s", "sec,secs,second,seconds", 1},
    {"ms", "msec,millisecond,milliseconds", 1e-3},
    {"m", "min,mins,minute,minutes", 60},
    {"h", "hr,hrs,hour,hours", 3600},
    {"d", "day,days", 86400},
    {"w", "week,weeks", 7 * 86400},
    {"us", "µs", 1e-6},
    {"ns", "nsec", 1e-9},
}};

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::string_view take_while(std::string_view& rest, bool numeric) {
  const auto* const end = std::ranges::find_if(rest, [&](char c) { return (is_digit(c) || c == '.') != numeric; });
  const std::string_view part(rest.begin(), end);
  rest.remove_prefix(part.size());
  return part;
}

}  // namespace

void Buffer::grow(std::size_t count) { reserve(std::max({size_ + count, 2 * capacity_, std::size_t{256}})); }

void Buffer::reserve(std::size_t capacity) {
  if (capacity <= capacity_) return;
  auto larger = std::make_unique_for_overwrite<char[]>(capacity);
  if (size_ > 0) std::memcpy(larger.get(), data_.get(), size_);
  data_ = std::move(larger);
  capacity_ = capacity;
}

void Buffer::append_number(std::uint64_t value, int base) {
  constexpr std::size_t most_digits = 20;
  char* const first = extend(most_digits);
  truncate(static_cast<std::size_t>(std::to_chars(first, first + most_digits, value, base).ptr - data_.get()));
}

void Buffer::drop_front(std::size_t count) {
  size_ -= count;
  if (size_ > 0) std::memmove(data_.get(), data_.get() + count, size_);
}

// Tests sixteen places at once for the word's first and last bytes. memmem builds a table on every call.
std::size_t find(std::string_view text, std::string_view word) {
  using Block [[gnu::vector_size(16)]] = char;
  const std::size_t last = word.size() - 1;
  std::size_t at = 0;
  for (; at + last + sizeof(Block) <= text.size(); at += sizeof(Block)) {
    Block firsts;
    Block lasts;
    std::memcpy(&firsts, text.data() + at, sizeof(Block));
    std::memcpy(&lasts, text.data() + at + last, sizeof(Block));
    const auto hits = std::bit_cast<std::array<std::uint64_t, 2>>((firsts == word.front()) & (lasts == word.back()));
    if ((hits[0] | hits[1]) == 0) continue;
    const std::size_t found = text.substr(at, sizeof(Block) + last).find(word);
    if (found != std::string_view::npos) return at + found;
  }
  return text.find(word, at);
}

std::string lower(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), to_lower);
  return result;
}

std::optional<double> parse_number(std::string_view text) {
  const char* const end = text.data() + text.size();
  std::uint64_t whole = 0;
  if (const auto [stop, error] = std::from_chars(text.data(), end, whole); error == std::errc() && stop == end) {
    return static_cast<double>(whole);
  }
  double value = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, value, std::chars_format::fixed);
  if (error != std::errc() || stop != end || !std::isfinite(value) || std::signbit(value)) return std::nullopt;
  return value;
}

std::optional<double> parse_duration(std::string_view text) {
  text = trim(text);
  if (text == "0") return 0;
  if (text.empty()) return std::nullopt;
  double seconds = 0;
  while (!text.empty()) {
    const auto count = parse_number(take_while(text, true));
    const std::string_view name = trim(take_while(text, false));
    const auto* unit = std::ranges::find_if(time_units, [&](const TimeUnit& each) { return each.symbol == name; });
    if (unit == time_units.end()) {
      unit = std::ranges::find_if(
          time_units, [&](const TimeUnit& each) { return iequals(each.symbol, name) || list_has(each.names, name); });
    }
    if (!count || unit == time_units.end()) return std::nullopt;
    seconds += *count * unit->seconds;
  }
  return std::isfinite(seconds) ? std::optional(seconds) : std::nullopt;
}

std::string format_duration(double seconds) {
  if (seconds < 1) return seconds <= 0 ? "0s" : fmt::format("{:.3g}ms", std::min(seconds * 1000, 999.0));
  if (seconds < 60) return fmt::format("{:.3g}s", seconds);
  std::string text;
  auto left = static_cast<std::int64_t>(std::round(std::min(seconds, 1e15)));
  int parts = 0;
  for (const auto& [name, length] : {std::pair('d', 86400), {'h', 3600}, {'m', 60}, {'s', 1}}) {
    if (left >= length && parts < 2) text += fmt::format("{}{}", left / length, name);
    if (!text.empty()) ++parts;
    left %= length;
  }
  return text;
}

bool is_token(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'z') ||
           std::string_view("!#$%&'*+-.^_`|~").find(c) != std::string_view::npos;
  });
}

bool is_field_value(std::string_view text) {
  return std::ranges::none_of(text, [](unsigned char c) { return (c < ' ' && c != '\t') || c == 0x7f; });
}

}  // namespace penstock::http
