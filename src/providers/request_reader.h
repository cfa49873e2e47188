#pragma once

#include "http/decoder.h"
#include "http/form.h"
#include "providers/describe.h"

namespace penstock::providers {

// Watches a request's body go by, as JSON or as a multipart form, for its model, its cost and the ids that it names.
class RequestReader {
 public:
  void start(const Dialect& dialect, const http::Head& head, bool wants_model);
  void feed(std::string_view bytes);

  // The rest of the body can add nothing.
  bool finished() const { return gave_up_ || (form_ ? form_->value().has_value() : scan_.finished()); }
  bool too_deep() const { return scan_.too_deep(); }
  void describe(Description& out) const;

 private:
  void feed_plain(std::string_view bytes) { form_ ? form_->feed(bytes) : scan_.feed(bytes); }

  const Dialect* dialect_ = nullptr;
  JsonScan scan_;
  std::optional<http::MultipartField> form_;
  std::unique_ptr<http::Decoder> decoder_;
  bool gave_up_ = false;
};

}  // namespace penstock::providers
