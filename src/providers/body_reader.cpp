#include "providers/body_reader.h"

#include <cstring>

#include "providers/describe.h"

namespace penstock::providers {
namespace {

constexpr std::size_t longest_kept_line = 16 * 1024;
constexpr std::string_view data_field = "data:";

// Streams repeat `"usage":null` in every event, which is no reason to parse them.
bool mentions(std::string_view text, std::string_view word) {
  for (std::size_t at = 0; (at = http::find(text, word)) != std::string_view::npos;) {
    text.remove_prefix(at + word.size());
    if (!text.starts_with("\":null") && !text.starts_with("\": null")) return true;
  }
  return false;
}

}  // namespace

void BodyReader::start(const Dialect& dialect, bool is_event_stream, Wants wants) {
  dialect_ = &dialect;
  is_event_stream_ = is_event_stream;
  wants_ = wants;
  in_long_line_ = false;
  line_.clear();
  usage_.reset();
  ids_.clear();
  suspect_event_.clear();
  if (is_event_stream || !wants.any()) return;
  if (!scan_) scan_ = std::make_unique<JsonScan>();
  scan_->start(dialect.success_query);
}

void BodyReader::feed(std::string_view bytes) {
  if (!wants_.any()) return;
  if (is_event_stream_) return feed_events(bytes);
  scan_->feed(bytes);
  if (wants_.id) collect(*scan_);
}

void BodyReader::finish() {
  if (!wants_.any()) return;
  if (is_event_stream_) return feed_events("\n");
  collect(*scan_);
}

bool BodyReader::may_matter(std::string_view text) const {
  if (wants_.id || (wants_.errors && mentions(text, "\"error"))) return true;
  return wants_.usage &&
         std::ranges::any_of(dialect_->usage_words, [&](const std::string& word) { return mentions(text, word); });
}

void BodyReader::feed_events(std::string_view bytes) {
  if (line_.empty() && !in_long_line_ && bytes.ends_with('\n') && !may_matter(bytes)) return;
  while (!bytes.empty()) {
    const bool ends = bytes.find('\n') != std::string_view::npos;
    const std::string_view part = http::take_until(bytes, '\n');
    if (in_long_line_) {
      scan_->feed(part);
    } else if (ends && line_.empty()) {
      read_line(part);
    } else if (line_.append(part).size() > longest_kept_line) {
      if (!scan_) scan_ = std::make_unique<JsonScan>();
      scan_->start(dialect_->success_query);
      scan_->feed(std::string_view(line_).substr(data_field.size()));
      in_long_line_ = true;
      std::string().swap(line_);
    } else if (ends) {
      read_line(std::exchange(line_, {}));
    }
    if (ends && std::exchange(in_long_line_, false)) collect(*scan_);
  }
}

void BodyReader::read_line(std::string_view line) {
  if (!line.starts_with(data_field) || !may_matter(line)) return;
  if (wants_.errors && mentions(line, "\"error")) suspect_event_ = line.substr(0, longest_kept_line);
  thread_local JsonScan scan;
  scan.start(dialect_->success_query);
  scan.feed(line.substr(data_field.size()));
  collect(scan);
}

// Later events restate running totals, so each replaces the figures that it gives.
void BodyReader::collect(const JsonScan& scan) {
  std::optional<double> input;
  std::optional<double> output;
  for (const JsonScan::Value& value : scan.values()) {
    const bool is_count = value.number >= 0.0 && value.number < 1e12;
    if (value.tag == Dialect::input_tokens && is_count) input = input.value_or(0) + *value.number;
    if (value.tag == Dialect::output_tokens && is_count) output = output.value_or(0) + *value.number;
    if (value.tag == Dialect::made_id && wants_.id && !value.text.empty()) ids_.emplace_back(bare_id(value.text));
  }
  if (is_event_stream_ && !ids_.empty()) wants_.id = false;
  if (!is_event_stream_ && !scan.finished()) return ids_.clear();
  wants_.id = wants_.id && is_event_stream_;
  if (!input && !output) return;
  const pacing::Usage known = usage_.value_or(pacing::Usage{});
  usage_ = {std::max(input.value_or(0), known.input), output.value_or(known.output)};
}

}  // namespace penstock::providers
