#pragma once

#include "http/decoder.h"
#include "http/frames.h"
#include "net/stream.h"
#include "providers/body_reader.h"
#include "providers/redactor.h"
#include "proxy/request.h"

namespace penstock::proxy {

// What the proxy says of a call in the head of its answer.
struct Stamp {
  std::string_view key_field;
  int attempts = 0;
  Seconds waited = 0;
  bool closing = false;

  // Ends the head.
  void write(http::Buffer& out) const;
};

// Carries one answer to the client with the key masked and the upstream's URLs rewritten.
//
// An answer that must be read before it can be judged or rewritten is held whole, if it is short. Any other goes out
// as it comes.
class Relay {
 public:
  explicit Relay(http::Buffer& out) : out_(out) {}

  void start(const Request& request, const Target& target, const http::Head& head, bool bodiless);
  bool holding() const { return holding_; }
  // Returns false once it holds too much.
  bool hold(std::string_view piece);
  // What is held, decoded.
  std::string_view text();
  // If not, it unpacks to more than can be searched in memory, and must go out as a stream.
  bool fits_whole();
  // Writes the head of the held answer as far as its stamp, and returns its body.
  std::string_view write_whole_head(http::Buffer& out);

  // Sends the head and anything held. These return false if the answer must be cut, because it would leak the key.
  bool begin(net::Stream& client, const Stamp& stamp);
  bool pass(net::Stream& client, std::string_view piece);
  void end();

  providers::BodyReader& reader() { return reader_; }
  bool is_tunnel() const { return tunnel_; }
  void release();

 private:
  void write_head(http::Buffer& out, std::optional<std::uint64_t> length, bool decoded);
  bool write_url_field(http::Buffer& out, const http::Head::Line& line) const;
  bool inspect_compressed(std::string_view piece);

  http::Buffer& out_;
  const Request* request_ = nullptr;
  const Target* target_ = nullptr;
  const http::Head* head_ = nullptr;
  providers::BodyReader reader_;
  providers::Redactor redactor_;
  http::FrameEdges frames_;
  std::unique_ptr<http::Decoder> decoder_;
  std::string held_;
  std::optional<std::string> decoded_;
  std::int64_t decoding_allowance_ = 0;
  bool holding_ = false;
  bool decoded_whole_ = false;
  bool compressed_ = false;
  bool guarded_ = false;  // it may hold the key
  bool has_urls_ = false;
  bool bodiless_ = false;
  bool chunked_ = false;
  bool tunnel_ = false;
};

}  // namespace penstock::proxy
