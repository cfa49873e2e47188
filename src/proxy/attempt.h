#pragma once

#include "http/parser.h"
#include "net/dial.h"
#include "proxy/request.h"
#include "proxy/spool.h"

namespace penstock::proxy {

class Exchange;

// One try at a call: gets a connection, sends the request from the spool, and reads the answer all the while.
//
// A method of the Exchange that returns false has stopped or restarted this attempt, which must then touch nothing.
class Attempt final : net::Stream::Handler {
 public:
  struct Failure {
    int status;
    std::string_view cause;  // an error type from RFC 9209
    std::string why;
    bool lasting = false;  // another try would go the same way
  };

  Attempt(Exchange& exchange, net::Loop& loop, Spool& spool) : exchange_(exchange), loop_(loop), spool_(spool) {}

  void start(net::Pool& pool, const Routes& routes, const Request& request, const Target& target, bool body_complete);
  // `piece` has just been added to the spool.
  void on_more_body(std::string_view piece, bool complete);
  // Closes the connection, which cancels the call.
  void stop();
  void resume_reading();

  bool active() const { return dial_ || stream_; }
  bool connecting() const { return dial_ != nullptr; }
  bool request_sent() const { return request_sent_; }
  // Some byte of the request may have reached the provider.
  bool touched_provider() const { return touched_provider_; }
  bool was_reused() const { return reused_; }
  http::Head& head() { return head_; }

  // After a 101.
  void send_through_tunnel(std::string_view bytes) { stream_->write(bytes); }
  bool congested() const { return stream_ && stream_->congested(); }

 private:
  enum class Step : std::uint8_t { head, body, tunnel };

  void on_dialled(net::Dial::Outcome outcome);
  void send_head();
  void send_body(std::string_view fresh);
  void on_drained(net::Stream& stream) override;
  void on_readable(net::Stream& stream) override;
  bool take_head(std::string_view& input);
  bool take(std::string_view& input);
  void on_closed();
  void complete(bool reusable);
  void fail(Failure failure);

  Exchange& exchange_;
  net::Loop& loop_;
  Spool& spool_;
  net::Pool* pool_ = nullptr;
  const Routes* routes_ = nullptr;
  const Request* request_ = nullptr;
  const Target* target_ = nullptr;
  std::unique_ptr<net::Dial> dial_;
  std::unique_ptr<net::Stream> stream_;
  http::Head head_;
  http::Parser parser_;
  std::string keep_alive_;
  std::uint64_t body_sent_ = 0;
  std::uint64_t sent_before_ = 0;
  Seconds round_trip_ = 0;
  Step step_ = Step::head;
  bool body_complete_ = false;
  bool chunked_ = false;
  bool request_sent_ = false;
  bool touched_provider_ = false;
  bool reused_ = false;
  bool persistent_ = false;
};

}  // namespace penstock::proxy
