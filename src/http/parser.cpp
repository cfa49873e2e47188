#include "http/parser.h"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/version.hpp>
#include <limits>
#include <new>
#include <utility>

namespace penstock::http {
namespace {

namespace beast = boost::beast;
using BeastField = beast::http::field;

Field classify_unknown(std::string_view name) {
  switch (to_lower(name[0])) {
    case 'p': return istarts_with(name, "penstock-") ? Field::penstock : Field::other;
    case 'x':
      return iequals(name, "x-api-key") || iequals(name, "x-goog-api-key") || iequals(name, "x-shopify-access-token")
                 ? Field::api_key
                 : Field::other;
    case 'a': return iequals(name, "api-key") ? Field::api_key : Field::other;
    case 'i': return iequals(name, "idempotency-key") ? Field::idempotency_key : Field::other;
    case 's': return iequals(name, "sec-fetch-site") ? Field::sec_fetch_site : Field::other;
    default: return Field::other;
  }
}

Field classify(BeastField field, std::string_view name) {
  switch (field) {
    case BeastField::authorization: return Field::authorization;
    case BeastField::connection: return Field::connection;
    case BeastField::content_encoding: return Field::content_encoding;
    case BeastField::content_length: return Field::content_length;
    case BeastField::content_type: return Field::content_type;
    case BeastField::date: return Field::date;
    case BeastField::expect: return Field::expect;
    case BeastField::host: return Field::host;
    case BeastField::keep_alive: return Field::keep_alive;
    case BeastField::link: return Field::link;
    case BeastField::location: return Field::location;
    case BeastField::max_forwards: return Field::max_forwards;
    case BeastField::origin: return Field::origin;
    case BeastField::proxy_authenticate: return Field::proxy_authenticate;
    case BeastField::proxy_authorization: return Field::proxy_authorization;
    case BeastField::proxy_connection: return Field::proxy_connection;
    case BeastField::retry_after: return Field::retry_after;
    case BeastField::te: return Field::te;
    case BeastField::trailer: return Field::trailer;
    case BeastField::transfer_encoding: return Field::transfer_encoding;
    case BeastField::upgrade: return Field::upgrade;
    case BeastField::via: return Field::via;
    default: return classify_unknown(name);
  }
}

bool is_host(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return (c >= '0' && c <= ':') || (to_lower(c) >= 'a' && to_lower(c) <= 'z') || c == '.' || c == '-' || c == '_' ||
           c == '[' || c == ']';
  });
}

Fault check_coding(const Head& head, bool is_request) {
  if (!head.has(Field::transfer_encoding)) return {};
  if (head.has(Field::content_length)) return {400, "it has both Content-Length and Transfer-Encoding"};
  if (!head.is_http11) return {400, "HTTP/1.0 has no Transfer-Encoding"};
  if (!head.repeats(Field::transfer_encoding) && iequals(head.get(Field::transfer_encoding), "chunked")) return {};
  if (is_request && head.chunked) return {501, "the only transfer coding supported is chunked"};
  return {400, "its Transfer-Encoding is not chunked"};
}

Fault check_host(const Head& head) {
  if (!head.has(Field::host)) return head.is_http11 ? Fault{400, "it has no Host"} : Fault{};
  return head.repeats(Field::host) || !is_host(head.get(Field::host)) ? Fault{400, "its Host is repeated or invalid"}
                                                                      : Fault{};
}

constexpr Fault head_too_large{431, "its head is over 64 KiB or 512 fields"};
constexpr Fault target_too_long{414, "its target is over 32 KiB"};

}  // namespace

class Parser::Engine {
 public:
  virtual ~Engine() = default;
  virtual bool read_head(std::string_view& input, Fault& fault) = 0;
  virtual std::string_view read_body(std::string_view& input, Fault& fault) = 0;
  virtual bool read_eof() = 0;

  bool done = false;
  bool ends_with_connection = false;
};

template <bool IsRequest>
class Parser::BeastEngine final : public Engine, beast::http::basic_parser<IsRequest> {
  using error_code = beast::error_code;
  using string_view = beast::string_view;

 public:
  BeastEngine(Head& head, bool bodiless) : head_(&head) {
    this->header_limit(most_head_bytes);
    this->body_limit(std::numeric_limits<std::uint64_t>::max());
    if (bodiless) this->skip(true);
  }

  bool read_head(std::string_view& input, Fault& fault) override {
    if (!this->got_some() && !prepare_start_line(input)) return false;
    const error_code error = feed(input);
    if (head_->target().size() > most_target_bytes) {
      fault = target_too_long;
    } else if (error == beast::http::error::header_limit || head_->size() > most_head_bytes ||
               head_->lines().size() > most_fields) {
      fault = IsRequest && head_->size() == 0 ? target_too_long : head_too_large;
    } else if (error == beast::http::error::bad_version && input.find(" HTTP/1.") == std::string_view::npos) {
      fault = {IsRequest && input.find(" HTTP/") != std::string_view::npos ? 505 : 400, "it is not HTTP/1.1"};
    } else if (error == beast::http::error::bad_content_length || error == beast::http::error::bad_transfer_encoding) {
      fault = {400, "its Content-Length or Transfer-Encoding is invalid or ambiguous"};
    } else if (error) {
      fault = {400, "its head is malformed"};
    } else if (!this->is_header_done() &&
               input.find("\n\n", input.size() - std::min<std::size_t>(input.size(), 4096)) != std::string_view::npos) {
      fault = {400, "its lines do not end in CRLF"};
    }
    if (fault || !this->is_header_done()) return false;

    head_->keep_alive = this->keep_alive();
    head_->chunked = this->chunked();
    const auto length = this->content_length();
    head_->content_length = length ? std::optional(*length) : std::nullopt;
    ends_with_connection = this->need_eof();
    fault = check_coding(*head_, IsRequest);
    if (IsRequest && !fault) fault = check_host(*head_);
    head_ = nullptr;  // trailers are dropped
    return !fault;
  }

  std::string_view read_body(std::string_view& input, Fault& fault) override {
    while (piece_.empty() && !done && !input.empty()) {
      // Beast 1.81 asserts if it sees a last chunk in pieces this small.
      if (this->chunked() && !in_chunk_ && input.size() < 5 && input.starts_with('0')) break;
      const std::size_t before = input.size();
      if (feed(input)) fault = {400, "its chunked body is malformed"};
      if (input.size() == before && before > most_head_bytes / 2)
        fault = {400, "a chunk header or trailer is too long"};
      if (fault || input.size() == before) break;
    }
    return std::exchange(piece_, {});
  }

  bool read_eof() override {
    if (!done && ends_with_connection) done = true;
    return done;
  }

 private:
  error_code feed(std::string_view& input) {
    error_code error;
    input.remove_prefix(this->put(boost::asio::const_buffer(input.data(), input.size()), error));
    done = this->is_done();
    return error == beast::http::error::need_more ? error_code() : error;
  }

  // Beast refuses two things that recipients should accept: empty lines before a request, and a bare status code.
  bool prepare_start_line(std::string_view& input) {
    if (IsRequest) {
      while (input.starts_with("\r\n")) input.remove_prefix(2);
      return !input.empty() && input != "\r";
    }
    constexpr std::size_t through_code = std::string_view("HTTP/1.1 200").size();
    if (input.size() < through_code + 2) return !std::string_view("HTTP/1.").starts_with(input.substr(0, 7));
    if (input.substr(through_code, 2) != "\r\n") return true;
    const std::string mended = std::string(input.substr(0, through_code)) + " \r\n";
    std::string_view line = mended;
    if (!feed(line)) input.remove_prefix(through_code + 2);
    return !input.empty();
  }

  void on_request_impl(beast::http::verb /*verb*/, string_view method, string_view target, int version,
                       error_code& /*error*/) override {
    head_->set_request_line(method, target);
    head_->is_http11 = version >= 11;
  }

  void on_response_impl(int status, string_view reason, int version, error_code& /*error*/) override {
    head_->set_reason(reason);
    head_->status = status;
    head_->is_http11 = version >= 11;
  }

  void on_field_impl(BeastField field, string_view name, string_view value, error_code& /*error*/) override {
    if (head_ != nullptr) head_->add(classify(field, name), name, value);
  }

#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(BeastField /*field*/, string_view /*name*/, string_view /*value*/,
                             error_code& /*error*/) override {}
#endif

  std::size_t on_body_impl(string_view body, error_code& /*error*/) override {
    piece_ = body;
    return body.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t remaining, string_view body, error_code& /*error*/) override {
    in_chunk_ = remaining > body.size();
    piece_ = body;
    return body.size();
  }

  void on_chunk_header_impl(std::uint64_t size, string_view /*extensions*/, error_code& /*error*/) override {
    in_chunk_ = size > 0;
  }
  void on_header_impl(error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/, error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}

  bool in_chunk_ = false;
  Head* head_;
  std::string_view piece_;
};

Parser::~Parser() {
  if (engine_ != nullptr) std::destroy_at(engine_);
}

void Parser::start(Kind kind, Head& head) {
  static_assert(sizeof(BeastEngine<true>) <= sizeof storage_ && sizeof(BeastEngine<false>) <= sizeof storage_);
  if (engine_ != nullptr) std::destroy_at(engine_);
  head.clear();
  fault_ = {};
  if (kind == Kind::request) {
    engine_ = new (storage_.data()) BeastEngine<true>(head, false);
  } else {
    engine_ = new (storage_.data()) BeastEngine<false>(head, kind == Kind::response_to_head);
  }
}

bool Parser::read_head(std::string_view& input) { return engine_->read_head(input, fault_); }
std::string_view Parser::read_body(std::string_view& input) { return engine_->read_body(input, fault_); }
bool Parser::read_eof() { return engine_->read_eof(); }
bool Parser::done() const { return engine_->done; }
bool Parser::ends_with_connection() const { return engine_->ends_with_connection; }

std::string_view reason_phrase(int status) {
  return beast::http::obsolete_reason(beast::http::int_to_status(static_cast<unsigned>(status)));
}

}  // namespace penstock::http
