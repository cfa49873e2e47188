#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::http {

// Finds one short field of a multipart/form-data body as its bytes arrive, in flat memory.
class MultipartField {
 public:
  // Nothing if `content_type` is of another kind. `name` must outlive the result.
  static std::optional<MultipartField> make(std::string_view content_type, std::string_view name);

  void feed(std::string_view bytes);
  const std::optional<std::string>& value() const { return value_; }

 private:
  void read_part(std::string_view part);

  std::string_view name_;
  std::string delimiter_;
  std::string unread_ = "\r\n";  // the first delimiter has no line before it
  std::optional<std::string> value_;
};

// Takes the named fields out of an application/x-www-form-urlencoded body, and leaves its other bytes as they are.
class FormFilter {
 public:
  // `dropped` must outlive it.
  explicit FormFilter(const std::vector<std::string>& dropped) : dropped_(&dropped) {}

  // The result lasts until the next call.
  std::string_view pass(std::string_view piece, bool is_last);

 private:
  enum class State : std::uint8_t { naming, keeping, dropping };

  void end_name();

  const std::vector<std::string>* dropped_;
  State state_ = State::naming;
  bool has_kept_one_ = false;
  std::string name_;
  std::string out_;
};

}  // namespace penstock::http
