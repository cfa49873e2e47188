#pragma once

#include <memory>
#include <utility>

#include "providers/dialect.h"

namespace penstock::providers {

// Watches a successful answer go by, as JSON or as server-sent events, for usage, the id of what was made,
// and an error that comes after the status. It never holds a byte back.
class BodyReader {
 public:
  struct Wants {
    bool usage = false;
    bool id = false;
    bool errors = false;

    bool any() const { return usage || id || errors; }
  };

  void start(const Dialect& dialect, bool is_event_stream, Wants wants);
  void feed(std::string_view bytes);
  void finish();

  const std::optional<pacing::Usage>& usage() const { return usage_; }
  // Each is returned once.
  std::vector<std::string> take_ids() { return std::exchange(ids_, {}); }
  bool has_ids() const { return !ids_.empty(); }
  // The last event that may be an error.
  const std::string& suspect_event() const { return suspect_event_; }

 private:
  void feed_events(std::string_view bytes);
  bool may_matter(std::string_view text) const;
  void read_line(std::string_view line);
  void collect(const JsonScan& scan);

  const Dialect* dialect_ = nullptr;
  bool is_event_stream_ = false;
  Wants wants_;
  std::unique_ptr<JsonScan> scan_;  // for a document or an event too long to keep
  bool in_long_line_ = false;
  std::string line_;
  std::optional<pacing::Usage> usage_;
  std::vector<std::string> ids_;
  std::string suspect_event_;
};

}  // namespace penstock::providers
