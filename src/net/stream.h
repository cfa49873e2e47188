#pragma once

#include <string>

#include "net/tls.h"
#include "net/watch.h"

namespace penstock::net {

// A connected socket, plain or TLS. Reads never wait and writes never fail to be taken: what the socket will not
// accept is kept, and the writer should pause while `congested`. It may be destroyed from within its handler.
class Stream final : Watch::Handler {
 public:
  class Handler {
   public:
    // There may be input, or the stream may have ended.
    virtual void on_readable(Stream& stream) = 0;
    // What was kept has been sent, or never will be.
    virtual void on_drained(Stream& /*stream*/) {}

   protected:
    ~Handler() = default;
  };

  enum class End : std::uint8_t {
    none,
    clean,
    broken,  // a reset, a TLS error, or TLS closed without its goodbye
  };

  Stream(Loop& loop, int descriptor, Handler& handler)
      : loop_(loop), watch_(loop, descriptor, *this), handler_(&handler) {}
  ~Stream();

  void set_handler(Handler& handler) { handler_ = &handler; }
  void start_tls(TlsSession session);
  // Returns whether the handshake is complete; if it has failed, the stream has ended.
  bool shake_hands();
  ssl_st* tls() const { return tls_.get(); }

  // Returns what was left unread, followed by new input; nothing if there is no news. Valid until the event ends
  // or any stream is read.
  std::string_view read();
  void unread(std::string_view rest) {
    if (!rest.empty() || !unread_.empty()) keep_unread(rest);
  }
  // Has what was left unread offered again, even if nothing new arrives.
  void offer_again();
  // Asks the kernel whether it has no input and no end to report, even one that the loop has yet to hear of.
  bool is_silent() const;
  bool may_have_input() const;
  // The peer has closed, and all that it sent has been read.
  bool has_left() const;
  // The peer has closed, even if some of what it sent is unread.
  bool has_hung_up() const;
  std::size_t unread_size() const { return unread_.size(); }
  End end() const { return end_; }
  const std::string& error() const { return error_; }

  void write(std::string_view bytes);
  // Saves copying a large body behind a small head.
  void write(std::string_view first, std::string_view second);
  bool congested() const { return !backlog_.empty(); }
  bool write_failed() const { return write_failed_; }
  std::uint64_t bytes_sent() const { return bytes_sent_; }

  // For a socket that is still connecting: `on_drained` will say when it has finished.
  void await_connection() { watch_.await_room(); }
  void poke() { watch_.poke(); }
  void say_goodbye();
  void end_writing();
  // Makes closing the socket reset it, so that the peer cannot take the end for a clean one.
  void reset_on_close();
  int descriptor() const { return watch_.descriptor(); }

 private:
  friend struct TlsBridge;

  void on_input() override;
  void on_room() override;
  std::size_t receive(std::span<char> space);
  std::size_t decrypt(std::span<char> space);
  void encrypt(std::string_view bytes);
  void after_tls(int result);
  void transmit(std::string_view first, std::string_view second = {});
  std::size_t send_now(std::string_view first, std::string_view second);
  void keep_unread(std::string_view rest);

  Loop& loop_;
  Watch watch_;
  Handler* handler_;
  TlsSession tls_;
  std::string unread_;
  http::Buffer backlog_;
  std::size_t backlog_sent_ = 0;
  std::uint64_t bytes_sent_ = 0;
  std::string error_;
  End end_ = End::none;
  End socket_end_ = End::none;
  bool readable_ = false;
  bool offer_again_ = false;
  bool plaintext_pending_ = false;
  bool write_failed_ = false;
};

}  // namespace penstock::net
