#include "proxy/relay.h"

#include "http/writer.h"
#include "providers/judge.h"
#include "proxy/follow_ups.h"

namespace penstock::proxy {
namespace {

using http::Field;

constexpr std::size_t most_held_error = 1 << 20;
constexpr std::size_t most_held_with_urls = 4 << 20;
// An error that hides behind a success status is short.
constexpr std::size_t most_held_success = 64 * 1024;
constexpr std::size_t most_decoded_held = 16 << 20;
// Past this much, and this many times its own size, compressed text is taken for a bomb.
constexpr std::int64_t free_decoding = 256 << 20;
constexpr std::int64_t most_expansion = 200;
constexpr std::size_t worth_copying = 8192;

bool is_opaque(std::string_view type) {
  constexpr std::array<std::string_view, 7> kinds{
      "image/",          "audio/",           "video/",         "application/octet-stream",
      "application/zip", "application/gzip", "application/pdf"};
  return std::ranges::any_of(kinds, [&](std::string_view kind) { return http::istarts_with(type, kind); });
}

bool is_json(std::string_view type) { return type.empty() || type.substr(0, type.find(';')).ends_with("json"); }

}  // namespace

void Stamp::write(http::Buffer& out) const {
  out.append(key_field);
  if (attempts == 1 && waited < 0.0005) {
    out.append("Penstock-Attempts: 1\r\nServer-Timing: queue;dur=0");
  } else {
    http::write_field(out, "Penstock-Attempts", static_cast<std::uint64_t>(attempts));
    out.append("Server-Timing: queue;dur=");
    out.append_number(static_cast<std::uint64_t>(std::llround(waited * 1000)));
  }
  out.append(closing ? std::string_view("\r\nConnection: close\r\n\r\n") : std::string_view("\r\n\r\n"));
}

void Relay::start(const Request& request, const Target& target, const http::Head& head, bool bodiless) {
  request_ = &request;
  target_ = &target;
  head_ = &head;
  held_.clear();
  decoded_.reset();
  decoder_.reset();
  tunnel_ = head.status == 101;
  bodiless_ = bodiless;

  const providers::Dialect& dialect = request.route->dialect();
  const std::string_view type = head.get(Field::content_type);
  const std::string_view coding = head.get(Field::content_encoding);
  const bool failed = head.status >= 400;
  const bool json = type == "application/json" || is_json(type);
  const bool events = !json && http::istarts_with(type, "text/event-stream");
  const bool readable = !failed && !bodiless && !tunnel_ && (json || events);
  compressed_ = !coding.empty() && http::Decoder::knows(coding);
  guarded_ = !target.credential.secrets.empty() && (failed || json || !is_opaque(type));
  has_urls_ = readable && json && !dialect.has_urls.empty() && dialect.has_urls.matches(request.path);
  const bool short_and_packed =
      compressed_ && guarded_ && head.content_length.value_or(most_held_success) < most_held_success;
  holding_ = failed || has_urls_ || (readable && json && providers::needs_body(dialect, head.status, request.path)) ||
             (short_and_packed && !events);

  const bool makes = readable && request.route->has_keys && !dialect.makes_resources.empty() &&
                     dialect.makes_resources.matches(request.path);
  const providers::BodyReader::Wants wants{readable && request.route->reads_usage, makes,
                                           readable && events && dialect.errors_in_streams};
  reader_.start(dialect, events, wants);
  frames_ = {};
  if (guarded_) redactor_.start(target.credential.secrets);
  if (compressed_ && (guarded_ || wants.any())) decoder_ = http::Decoder::make(coding);
  decoding_allowance_ = free_decoding;
}

bool Relay::hold(std::string_view piece) {
  held_.append(piece);
  return held_.size() <= (head_->status >= 400 ? most_held_error : has_urls_ ? most_held_with_urls : most_held_success);
}

std::string_view Relay::text() {
  if (!compressed_) return held_;
  if (!decoded_) {
    decoded_.emplace();
    const auto decoder = http::Decoder::make(head_->get(Field::content_encoding));
    decoded_whole_ = decoder && decoder->decode(held_, [&](std::string_view part) {
      return decoded_->append(part).size() < most_decoded_held;
    });
  }
  return *decoded_;
}

bool Relay::fits_whole() { return text().size() < most_decoded_held; }

std::string_view Relay::write_whole_head(http::Buffer& out) {
  reader_.feed(text());
  reader_.finish();
  std::string& plain = compressed_ ? *decoded_ : held_;
  const auto& secrets = target_->credential.secrets;
  const bool rewritten = has_urls_ && (!compressed_ || decoded_whole_) && rewrite_json_urls(plain, *request_, *target_);
  const bool changed = (guarded_ && providers::redact(plain, secrets)) || rewritten;
  if (compressed_ && !changed && guarded_) providers::redact(held_, secrets);
  const std::string& body = changed ? plain : held_;
  write_head(out, bodiless_ ? head_->content_length : body.size(), compressed_ && changed);
  return body;
}

bool Relay::write_url_field(http::Buffer& out, const http::Head::Line& line) const {
  const auto& names = request_->route->dialect().url_headers;
  const std::string_view value = head_->value(line);
  std::optional<std::string> rewritten;
  if (line.field == Field::link) {
    rewritten = rewrite_links(value, *request_, *target_);
  } else if (line.field == Field::location || std::ranges::count(names, line.print, &http::FieldName::print) > 0) {
    rewritten = rewrite_url(value, *request_, *target_);
  }
  if (rewritten) http::write_field(out, head_->name(line), *rewritten);
  return rewritten.has_value();
}

void Relay::write_head(http::Buffer& out, std::optional<std::uint64_t> length, bool decoded) {
  const http::Head& head = *head_;
  const std::size_t start = out.size();
  const http::FieldSet dropped = http::set_of(Field::penstock) | (decoded ? http::set_of(Field::content_encoding) : 0);
  const bool may_have_urls =
      head.has(Field::location) || head.has(Field::link) || !request_->route->dialect().url_headers.empty();
  http::write_status_line(out, head.status, head.reason());
  for (const auto& line : head.lines()) {
    if ((http::set_of(line.field) & dropped) != 0 || head.is_hop_by_hop(line)) continue;
    if (!may_have_urls || !write_url_field(out, line)) out.append(head.whole(line));
  }
  providers::redact({out.data() + start, out.size() - start}, target_->credential.secrets);

  if (!head.has(Field::date)) write_date(out);
  if (request_->form == Request::Form::absolute) out.add("Via: 1.1 ", via_name(), "\r\n");
  if (tunnel_) out.append("Connection: Upgrade\r\nUpgrade: websocket\r\n");
  chunked_ = !length && !bodiless_ && !tunnel_ && request_->is_http11;
  if (chunked_) out.append("Transfer-Encoding: chunked\r\n");
  if (length && head.status != 204 && !tunnel_) http::write_field(out, "Content-Length", *length);
}

bool Relay::begin(net::Stream& client, const Stamp& stamp) {
  holding_ = false;
  write_head(out_, head_->content_length, false);
  stamp.write(out_);
  return held_.empty() || pass(client, std::exchange(held_, {}));
}

// Compressed bytes cannot be masked in place, so they are searched before they are let go.
bool Relay::inspect_compressed(std::string_view piece) {
  if (!decoder_) return true;
  decoding_allowance_ += most_expansion * std::ssize(piece);
  const auto is_safe = [&] { return decoding_allowance_ > 0 && !(guarded_ && redactor_.found_secret()); };
  const bool sound = decoder_->decode(piece, [&](std::string_view part) {
    reader_.feed(part);
    if (guarded_) redactor_.pass(part);
    decoding_allowance_ -= std::ssize(part);
    return is_safe();
  });
  if (!sound) decoder_.reset();
  return is_safe();
}

bool Relay::pass(net::Stream& client, std::string_view piece) {
  if (compressed_) {
    if (!inspect_compressed(piece)) return false;
    // What may be the start of the key waits until the next piece shows that it is not.
    if (guarded_ && redactor_.holds_back()) return held_.append(piece).size() <= most_held_error;
    if (!held_.empty()) http::write_piece(out_, std::exchange(held_, {}), chunked_);
  } else {
    reader_.feed(piece);
    if (tunnel_) frames_.feed(piece);
    if (guarded_) piece = redactor_.pass(piece, tunnel_ && !frames_.is_inside_frame());
  }
  if (chunked_ || piece.size() <= worth_copying) {
    http::write_piece(out_, piece, chunked_);
  } else {
    client.write(out_.view(), piece);
    out_.clear();
  }
  return true;
}

void Relay::end() {
  reader_.finish();
  if (guarded_) http::write_piece(out_, compressed_ ? held_ : redactor_.finish(), chunked_);
  if (chunked_) out_.append(http::last_chunk);
}

void Relay::release() {
  if (held_.capacity() > worth_copying) std::string().swap(held_);
  decoded_.reset();
  decoder_.reset();
}

}  // namespace penstock::proxy
