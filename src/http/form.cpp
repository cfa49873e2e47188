#include "http/form.h"

#include <boost/beast/http/rfc7230.hpp>
#include <utility>

#include "http/text.h"
#include "http/url.h"

namespace penstock::http {
namespace {

constexpr std::size_t npos = std::string_view::npos;
constexpr std::size_t longest_boundary = 70;  // RFC 2046
constexpr std::size_t longest_part = 1024;
constexpr std::size_t longest_name = 256;

std::string parameter(std::string_view field, std::string_view name) {
  for (const auto& [key, value] :
       boost::beast::http::param_list(field.substr(std::min(field.size(), field.find(';'))))) {
    if (iequals(key, name)) return value;
  }
  return {};
}

}  // namespace

std::optional<MultipartField> MultipartField::make(std::string_view content_type, std::string_view name) {
  if (!istarts_with(content_type, "multipart/form-data")) return {};
  const std::string boundary = parameter(content_type, "boundary");
  if (boundary.empty() || boundary.size() > longest_boundary) return {};
  MultipartField field;
  field.name_ = name;
  field.delimiter_ = "\r\n--" + boundary;
  return field;
}

void MultipartField::feed(std::string_view bytes) {
  if (value_) return;
  std::string_view rest = unread_.append(bytes);
  while (!value_) {
    const std::size_t start = find(rest, delimiter_);
    rest.remove_prefix(start != npos ? start : rest.size() - std::min(rest.size(), delimiter_.size()));
    if (start == npos) break;
    const std::string_view part = rest.substr(delimiter_.size(), longest_part);
    const std::size_t end = find(part, delimiter_);
    if (end == npos && part.size() < longest_part) break;
    if (end != npos) read_part(part.substr(0, end));
    rest.remove_prefix(delimiter_.size());
  }
  unread_.erase(0, unread_.size() - rest.size());
}

void MultipartField::read_part(std::string_view part) {
  const std::size_t head_end = part.find("\r\n\r\n");
  for (std::string_view head = part.substr(0, head_end == npos ? 0 : head_end); !head.empty();) {
    const std::string_view line = trim(take_until(head, '\n'));
    if (istarts_with(line, "content-disposition:") && parameter(line, "name") == name_)
      value_ = part.substr(head_end + 4);
  }
}

std::string_view FormFilter::pass(std::string_view piece, bool is_last) {
  out_.clear();
  for (const char c : piece) {
    if (state_ == State::naming && (c == '=' || c == '&' || name_.size() == longest_name)) end_name();
    if (c == '&') {
      state_ = State::naming;
    } else if (state_ != State::dropping) {
      (state_ == State::naming ? name_ : out_) += c;
    }
  }
  if (is_last && state_ == State::naming) end_name();
  return out_;
}

void FormFilter::end_name() {
  state_ = std::ranges::count(*dropped_, percent_decode(name_)) > 0 ? State::dropping : State::keeping;
  if (state_ == State::keeping) out_.append(std::exchange(has_kept_one_, true) ? "&" : "").append(name_);
  name_.clear();
}

}  // namespace penstock::http
