#include "http/head.h"

#include <bit>

namespace penstock::http {

// Eight bytes at a time. Setting bit 5 folds case, and joins no two characters that a field name may hold but ^ and ~.
std::uint64_t FieldName::print_of(std::string_view name) {
  constexpr std::uint64_t fold = 0x2020202020202020;
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;
  std::uint64_t print = name.size();
  std::uint64_t word = 0;
  if (name.size() < sizeof word) {
    for (const char c : name) word = word << 8 | static_cast<unsigned char>(c);
    return (word | fold) * odd + print;
  }
  for (std::size_t at = 0; at < name.size(); at += sizeof word) {
    std::memcpy(&word, name.data() + std::min(at, name.size() - sizeof word), sizeof word);
    print = std::rotl((print ^ (word | fold)) * odd, 29);
  }
  return print;
}

void Head::clear() {
  text_.clear();
  lines_.clear();
  method_size_ = target_size_ = 0;
  present_ = repeated_ = 0;
  names_options_ = false;
}

void Head::release() {
  clear();
  text_.release();
  lines_ = std::vector<Line>();
}

void Head::set_request_line(std::string_view method, std::string_view target) {
  text_.add(method, target);
  method_size_ = method.size();
  target_size_ = target.size();
}

void Head::add(Field field, std::string_view name, std::string_view value) {
  lines_.push_back({FieldName::print_of(name), static_cast<std::uint32_t>(text_.size()),
                    static_cast<std::uint32_t>(name.size()), static_cast<std::uint32_t>(value.size()), field});
  char* out = text_.extend(name.size() + value.size() + 4);
  out = std::copy(name.begin(), name.end(), out);
  out = std::copy_n(": ", 2, out);
  out = std::copy(value.begin(), value.end(), out);
  std::copy_n("\r\n", 2, out);
  repeated_ |= present_ & set_of(field);
  present_ |= set_of(field);
  if (field == Field::connection && !iequals(value, "keep-alive") && !iequals(value, "close")) names_options_ = true;
}

std::string_view Head::first(Field field) const { return value(*std::ranges::find(lines_, field, &Line::field)); }

std::string_view Head::get(const FieldName& name) const {
  for (const Line& line : lines_) {
    if (line.print == name.print()) return value(line);
  }
  return {};
}

bool Head::is_connection_option(std::string_view name) const {
  return std::ranges::any_of(
      lines_, [&](const Line& line) { return line.field == Field::connection && list_has(value(line), name); });
}

bool is_safe(std::string_view method) { return method == "GET" || method == "HEAD" || method == "OPTIONS"; }

bool is_idempotent(std::string_view method) { return is_safe(method) || method == "PUT" || method == "DELETE"; }

}  // namespace penstock::http
