#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "http/text.h"

namespace penstock::http {

// The fields that the proxy acts on. Each is a bit of a FieldSet.
enum class Field : std::uint8_t {
  other,
  authorization,
  connection,
  content_encoding,
  content_length,
  content_type,
  date,
  expect,
  host,
  keep_alive,
  link,
  location,
  max_forwards,
  origin,
  proxy_authenticate,
  proxy_authorization,
  proxy_connection,
  retry_after,
  te,
  trailer,
  transfer_encoding,
  upgrade,
  via,
  api_key,  // any other usual place for a credential
  idempotency_key,
  sec_fetch_site,
  penstock,  // any of ours
};

using FieldSet = std::uint32_t;

template <typename... Fields>
constexpr FieldSet set_of(Fields... fields) {
  return ((FieldSet{1} << static_cast<unsigned>(fields)) | ...);
}

// These describe one connection or its framing, so they are never copied to another.
inline constexpr FieldSet hop_by_hop =
    set_of(Field::connection, Field::keep_alive, Field::proxy_authenticate, Field::proxy_authorization,
           Field::proxy_connection, Field::te, Field::trailer, Field::transfer_encoding, Field::upgrade,
           Field::content_length);

// A field name in a form that compares in a few instructions, whatever its case.
class FieldName {
 public:
  FieldName() = default;
  explicit FieldName(std::string_view name) : text_(name), print_(print_of(name)) {}

  static std::uint64_t print_of(std::string_view name);
  const std::string& text() const { return text_; }
  std::uint64_t print() const { return print_; }
  bool empty() const { return text_.empty(); }

 private:
  std::string text_;
  std::uint64_t print_ = 0;
};

// A request's or response's start line and fields. The fields are stored as they will be sent: `name: value CRLF`.
class Head {
 public:
  struct Line {
    std::uint64_t print;
    std::uint32_t offset;
    std::uint32_t name_size;
    std::uint32_t value_size;
    Field field;
  };

  void clear();
  void release();
  void set_request_line(std::string_view method, std::string_view target);
  void set_reason(std::string_view reason) { set_request_line({}, reason); }
  void add(Field field, std::string_view name, std::string_view value);

  std::string_view method() const { return text_.view().substr(0, method_size_); }
  std::string_view target() const { return text_.view().substr(method_size_, target_size_); }
  std::string_view reason() const { return target(); }

  const std::vector<Line>& lines() const { return lines_; }
  std::string_view name(const Line& line) const { return {text_.view().data() + line.offset, line.name_size}; }
  std::string_view value(const Line& line) const {
    return {text_.view().data() + line.offset + line.name_size + 2, line.value_size};
  }
  std::string_view whole(const Line& line) const {
    return {text_.view().data() + line.offset, line.name_size + line.value_size + 4};
  }
  std::size_t size() const { return text_.size(); }

  bool has(Field field) const { return (present_ & set_of(field)) != 0; }
  bool repeats(Field field) const { return (repeated_ & set_of(field)) != 0; }
  // The first value, or nothing.
  std::string_view get(Field field) const { return has(field) ? first(field) : std::string_view(); }
  std::string_view get(const FieldName& name) const;
  // Whether a field must stop here: hop-by-hop by nature, or named by `Connection`.
  bool is_hop_by_hop(const Line& line) const {
    return (set_of(line.field) & hop_by_hop) != 0 || (names_options_ && is_connection_option(name(line)));
  }
  bool is_connection_option(std::string_view name) const;

  int status = 0;
  bool is_http11 = true;
  bool keep_alive = true;
  bool chunked = false;
  std::optional<std::uint64_t> content_length;

 private:
  std::string_view first(Field field) const;

  Buffer text_;
  std::vector<Line> lines_;
  std::size_t method_size_ = 0;
  std::size_t target_size_ = 0;
  FieldSet present_ = 0;
  FieldSet repeated_ = 0;
  bool names_options_ = false;
};

bool is_safe(std::string_view method);
bool is_idempotent(std::string_view method);
std::string_view reason_phrase(int status);

}  // namespace penstock::http
