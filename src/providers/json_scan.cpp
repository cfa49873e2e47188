#include "providers/json_scan.h"

#include <algorithm>
#include <array>
#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/serialize.hpp>
#include <cstring>
#include <limits>
#include <utility>

#include "http/text.h"

namespace penstock::providers {

namespace json = boost::json;

void JsonQuery::add(std::string_view path, int tag) {
  if (path.starts_with("**.")) {
    anywhere_.emplace_back(path.substr(3), tag);
    return;
  }
  int node = 0;
  while (!path.empty()) {
    const std::string_view name = http::take_until(path, '.');
    int next = child(node, name);
    if (next == nowhere) {
      next = static_cast<int>(nodes_.size());
      nodes_[node].children.emplace_back(name, next);
      nodes_.emplace_back();
    }
    node = next;
  }
  nodes_[node].tags.push_back(tag);
}

int JsonQuery::child(int node, std::string_view name) const {
  if (node == nowhere) return nowhere;
  for (const auto& [known, index] : nodes_[node].children) {
    if (known == name) return index;
  }
  return nowhere;
}

class JsonScan::Reader {
  using Text = json::string_view;
  using Error = boost::system::error_code;

 public:
  static constexpr std::size_t max_object_size = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_array_size = max_object_size;
  static constexpr std::size_t max_key_size = max_object_size;
  static constexpr std::size_t max_string_size = max_object_size;

  void start(const JsonQuery& query) {
    query_ = &query;
    place_ = {0, JsonQuery::nowhere};
    outer_.clear();
    text_.clear();
    values.clear();
    prose = 0;
    in_string_ = spaced_ = false;
  }

  // Inside a string that is only counted, counts the rest of it and returns how much of `text` that was. The parser
  // would decode it a byte at a time. `text` must neither begin nor end inside an escape.
  std::size_t pass_over(std::string_view text) {
    if (!in_string_ || wanted()) return 0;
    std::size_t at = 0;
    std::size_t end = std::min(text.find('"'), text.size());
    while (at < end) {
      const std::size_t escape = std::min(text.substr(0, end).find('\\', at), end);
      prose += escape - at;
      if (escape == end) break;
      const bool is_code = text.substr(escape + 1).starts_with('u');
      prose += is_code ? size_in_utf8(text.substr(escape + 2, 2)) : 1;
      at = escape + (is_code ? 6 : 2);
      if (at > end) end = std::min(text.find('"', at), text.size());
    }
    spaced_ = true;
    return end;
  }

  bool on_object_begin(Error& /*error*/) {
    outer_.push_back(place_);
    return true;
  }
  bool on_object_end(std::size_t /*size*/, Error& /*error*/) {
    place_ = outer_.back();
    outer_.pop_back();
    return true;
  }
  bool on_key_part(Text part, std::size_t /*size*/, Error& /*error*/) { return keep(part); }
  bool on_key(Text part, std::size_t /*size*/, Error& /*error*/) {
    const std::string_view name = text_.empty() ? std::string_view(part) : text_.append(part);
    const auto anywhere = std::ranges::find(query_->anywhere_, name, &std::pair<std::string, int>::first);
    place_ = {query_->child(outer_.back().node, name),
              anywhere == query_->anywhere_.end() ? JsonQuery::nowhere : anywhere->second};
    text_.clear();
    return true;
  }

  bool on_string_part(Text part, std::size_t size, Error& /*error*/) {
    // Prose has spaces early on; base64 has none.
    constexpr std::size_t sample = 512;
    if (size - part.size() < sample) spaced_ = spaced_ || part.substr(0, sample).find(' ') != Text::npos;
    in_string_ = true;
    return !wanted() || keep(part);
  }
  bool on_string(Text part, std::size_t size, Error& error) {
    constexpr std::size_t encoded_file = 4096;
    if (size > encoded_file || wanted()) on_string_part(part, size, error);
    const bool is_file =
        size > encoded_file && !spaced_ && (part.empty() || static_cast<unsigned char>(part.back()) < 0x80);
    prose += is_file ? encoded_file : size;
    in_string_ = spaced_ = false;
    return wanted() ? found(std::exchange(text_, {}), {}) : true;
  }

  bool on_int64(std::int64_t value, Text /*text*/, Error& /*error*/) {
    return !wanted() || found(std::to_string(value), static_cast<double>(value));
  }
  bool on_uint64(std::uint64_t value, Text /*text*/, Error& /*error*/) {
    return !wanted() || found(std::to_string(value), static_cast<double>(value));
  }
  bool on_double(double value, Text /*text*/, Error& /*error*/) { return !wanted() || found({}, value); }
  bool on_bool(bool value, Error& /*error*/) { return !wanted() || found(value ? "true" : "false", {}); }

  static bool on_document_begin(Error& /*error*/) { return true; }
  static bool on_document_end(Error& /*error*/) { return true; }
  static bool on_array_begin(Error& /*error*/) { return true; }
  static bool on_array_end(std::size_t /*size*/, Error& /*error*/) { return true; }
  static bool on_number_part(Text /*part*/, Error& /*error*/) { return true; }
  static bool on_null(Error& /*error*/) { return true; }
  static bool on_comment_part(Text /*part*/, Error& /*error*/) { return true; }
  static bool on_comment(Text /*part*/, Error& /*error*/) { return true; }

  std::vector<Value> values;
  std::size_t prose = 0;

 private:
  struct Place {
    int node;
    int anywhere_tag;
  };

  // From the first two digits of a `\u` escape. A surrogate is half of four bytes.
  static std::size_t size_in_utf8(std::string_view digits) {
    return digits < "08" || (http::istarts_with(digits, "d") && digits.substr(1) >= "8") ? 2 : 3;
  }

  bool wanted() const { return place_.node != JsonQuery::nowhere || place_.anywhere_tag != JsonQuery::nowhere; }

  bool keep(Text part) {
    text_.append(part.substr(0, most_value_bytes - std::min(most_value_bytes, text_.size())));
    return true;
  }

  bool found(const std::string& text, std::optional<double> number) {
    // A long run of one field must not crowd out the fields that follow it.
    while (values.size() >= most_values) values.pop_back();
    if (place_.anywhere_tag != JsonQuery::nowhere && values.size() < most_values / 2)
      values.push_back({place_.anywhere_tag, text, number});
    if (place_.node == JsonQuery::nowhere) return true;
    for (const int tag : query_->nodes_[place_.node].tags) values.push_back({tag, text, number});
    return true;
  }

  const JsonQuery* query_ = nullptr;
  Place place_{};
  std::vector<Place> outer_;
  std::string text_;
  bool in_string_ = false;
  bool spaced_ = false;
};

struct JsonScan::Engine {
  static json::parse_options options() {
    json::parse_options options;
    options.max_depth = most_depth;
    options.allow_invalid_utf8 = true;
    return options;
  }

  json::basic_parser<Reader> parser{options()};
  boost::system::error_code error;
};

JsonScan::JsonScan() : engine_(std::make_unique<Engine>()) {}
JsonScan::~JsonScan() = default;

void JsonScan::start(const JsonQuery& query) {
  engine_->parser.reset();
  engine_->parser.handler().start(query);
  engine_->error = {};
}

void JsonScan::feed(std::string_view bytes) {
  constexpr std::size_t least_stride = 64;
  constexpr std::size_t most_stride = 4096;
  constexpr std::size_t worth_a_stop = 256;
  if (bytes.empty()) return;
  auto& [parser, error] = *engine_;
  // No escape holds a space, so the parser is stopped after one to see whether it is in a prompt.
  const auto* last_space = static_cast<const char*>(::memrchr(bytes.data(), ' ', bytes.size()));
  std::string_view words = bytes.substr(0, last_space == nullptr ? 0 : last_space + 1 - bytes.data());
  bytes.remove_prefix(words.size());
  for (std::size_t stride = least_stride; !words.empty() && !finished();) {
    const std::size_t parsed = std::min(words.find(' ', stride), words.size() - 1) + 1;
    parser.write_some(true, words.data(), parsed, error);
    const std::size_t passed = parser.handler().pass_over(words.substr(parsed));
    words.remove_prefix(parsed + passed);
    stride = passed >= worth_a_stop ? least_stride : std::min(2 * stride, most_stride);
  }
  if (!finished()) parser.write_some(true, bytes.data(), bytes.size(), error);
}

const std::vector<JsonScan::Value>& JsonScan::values() const { return engine_->parser.handler().values; }

const JsonScan::Value* JsonScan::first(int tag) const {
  const auto found = std::ranges::find(values(), tag, &Value::tag);
  return found == values().end() ? nullptr : &*found;
}

std::size_t JsonScan::prose() const { return engine_->parser.handler().prose; }
bool JsonScan::too_deep() const { return engine_->error == json::error::too_deep; }
bool JsonScan::finished() const { return engine_->error || engine_->parser.done(); }

std::string json_quote(std::string_view text) { return json::serialize(json::string_view(text)); }

}  // namespace penstock::providers
