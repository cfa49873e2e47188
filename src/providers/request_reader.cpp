#include "providers/request_reader.h"

#include <algorithm>
#include <cmath>

namespace penstock::providers {
namespace {

constexpr double characters_per_token = 4;
constexpr double most_tokens = 1e12;
// A piece that unpacks to more than this is taken for a bomb, and sent unread.
constexpr std::uint64_t free_decoding = 1 << 20;
constexpr std::uint64_t most_expansion = 64;

}  // namespace

void RequestReader::start(const Dialect& dialect, const http::Head& head, bool wants_model) {
  using http::Field;
  dialect_ = &dialect;
  gave_up_ = false;
  scan_.start(dialect.request_query);
  form_ = wants_model && !dialect.model_field.empty()
              ? http::MultipartField::make(head.get(Field::content_type), dialect.model_field)
              : std::nullopt;
  decoder_ = head.has(Field::content_encoding) ? http::Decoder::make(head.get(Field::content_encoding)) : nullptr;
}

void RequestReader::feed(std::string_view bytes) {
  if (finished()) return;
  if (!decoder_) return feed_plain(bytes);
  std::uint64_t decoded = 0;
  gave_up_ = !decoder_->decode(bytes, [&](std::string_view part) {
    feed_plain(part);
    return (decoded += part.size()) < most_expansion * bytes.size() + free_decoding;
  });
}

void RequestReader::describe(Description& out) const {
  double max_output = 0;
  const bool model_known = !out.model.empty();
  if (form_ && form_->value() && !model_known) out.model.assign(*form_->value(), 0, Description::longest_name);
  for (const JsonScan::Value& value : scan_.values()) {
    if (value.tag == Dialect::model && !model_known) out.model.assign(value.text, 0, Description::longest_name);
    if (value.tag == Dialect::max_output) max_output = std::clamp(value.number.value_or(0), max_output, most_tokens);
    if (value.tag == Dialect::reference) out.references.emplace_back(bare_id(value.text));
  }
  const double prompt = std::ceil(static_cast<double>(scan_.prose()) / characters_per_token);
  const auto combine = [&](double input) {
    if (dialect_->estimate == Dialect::Estimate::prompt) return input;
    return std::ceil(dialect_->estimate == Dialect::Estimate::sum ? input + max_output : std::max(input, max_output));
  };
  // Hardly any text runs to eight characters a token.
  out.cost = {combine(prompt), combine(prompt / 2)};
}

}  // namespace penstock::providers
