#include "net/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

namespace penstock::net {

// Lets OpenSSL read the socket and write the loop's scratch buffer, with no buffers of its own between.
struct TlsBridge {
  static Stream& stream_of(BIO* bio) { return *static_cast<Stream*>(BIO_get_data(bio)); }

  static int read(BIO* bio, char* data, std::size_t size, std::size_t* count) {
    Stream& stream = stream_of(bio);
    BIO_clear_retry_flags(bio);
    *count = stream.receive({data, size});
    if (*count == 0 && stream.socket_end_ == Stream::End::none) BIO_set_retry_read(bio);
    return *count > 0 ? 1 : 0;
  }

  static int write(BIO* bio, const char* data, std::size_t size, std::size_t* count) {
    stream_of(bio).loop_.ciphertext.append({data, size});
    *count = size;
    return 1;
  }

  static long control(BIO* /*bio*/, int command, long /*number*/, void* /*pointer*/) {
    return command == BIO_CTRL_FLUSH ? 1 : 0;
  }

  static BIO* attach(Stream& stream) {
    static BIO_METHOD* const method = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream");
      BIO_meth_set_read_ex(made, read);
      BIO_meth_set_write_ex(made, write);
      BIO_meth_set_ctrl(made, control);
      return made;
    }();
    BIO* bio = BIO_new(method);
    BIO_set_data(bio, &stream);
    BIO_set_init(bio, 1);
    return bio;
  }
};

Stream::~Stream() {
  // Otherwise OpenSSL marks the session as unfit to resume.
  if (tls_) SSL_set_shutdown(tls_.get(), SSL_SENT_SHUTDOWN | SSL_RECEIVED_SHUTDOWN);
}

void Stream::start_tls(TlsSession session) {
  tls_ = std::move(session);
  BIO* bio = TlsBridge::attach(*this);
  SSL_set_bio(tls_.get(), bio, bio);
}

bool Stream::shake_hands() {
  const int result = SSL_do_handshake(tls_.get());
  after_tls(result);
  plaintext_pending_ = result == 1 && SSL_has_pending(tls_.get()) == 1;
  if (result == 1) forget_handshake(tls_.get());
  return result == 1;
}

void Stream::on_input() {
  readable_ = true;
  handler_->on_readable(*this);
}

// libc's own wrappers make every call a cancellation point, at two atomic operations each.
// TCP_INQ has the kernel say whether more input, or the end, is waiting. That saves the read that would find nothing.
std::size_t Stream::receive(std::span<char> space) {
  if (!readable_ || socket_end_ != End::none) return 0;
  iovec part{space.data(), space.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control;
  msghdr message{nullptr, 0, &part, 1, control.data(), control.size(), 0};
  const ssize_t count = ::syscall(SYS_recvmsg, descriptor(), &message, MSG_DONTWAIT);
  if (count > 0) {
    int waiting = 1;
    const cmsghdr* hint = CMSG_FIRSTHDR(&message);
    if (hint != nullptr && hint->cmsg_type == TCP_CM_INQ) std::memcpy(&waiting, CMSG_DATA(hint), sizeof waiting);
    readable_ = waiting > 0;
    return static_cast<std::size_t>(count);
  }
  readable_ = false;
  if (count == 0) {
    socket_end_ = End::clean;
  } else if (errno != EAGAIN) {
    socket_end_ = End::broken;
    error_ = std::system_category().message(errno);
  }
  return 0;
}

std::size_t Stream::decrypt(std::span<char> space) {
  std::size_t filled = 0;
  while (end_ == End::none && filled < space.size() && (readable_ || plaintext_pending_ || socket_end_ != End::none)) {
    std::size_t count = 0;
    const int result = SSL_read_ex(tls_.get(), space.data() + filled, space.size() - filled, &count);
    filled += count;
    plaintext_pending_ = result == 1 && SSL_has_pending(tls_.get()) == 1;
    after_tls(result);
    if (result != 1) break;
    // Reading a session ticket leaves a write buffer behind. Older OpenSSL may only free it between records.
    if (!plaintext_pending_) SSL_free_buffers(tls_.get());
  }
  return filled;
}

void Stream::after_tls(int result) {
  if (!loop_.ciphertext.empty()) {
    transmit(loop_.ciphertext.view());
    loop_.ciphertext.clear();
  }
  if (result == 1) return;
  const int why = SSL_get_error(tls_.get(), result);
  if (why == SSL_ERROR_WANT_READ) return;
  end_ = why == SSL_ERROR_ZERO_RETURN ? End::clean : End::broken;
  if (error_.empty()) error_ = tls_error(tls_.get());
  ERR_clear_error();
}

bool Stream::may_have_input() const {
  return offer_again_ || (end_ == End::none && (readable_ || plaintext_pending_ || socket_end_ != End::none));
}

bool Stream::is_silent() const {
  char byte = 0;
  return ::recv(descriptor(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

bool Stream::has_left() const {
  char byte = 0;
  return end_ != End::none || (readable_ && ::recv(descriptor(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0);
}

bool Stream::has_hung_up() const {
  pollfd question{descriptor(), POLLRDHUP, 0};
  return ::poll(&question, 1, 0) == 1;
}

std::string_view Stream::read() {
  if (!may_have_input()) return {};
  const std::span<char> space = loop_.input_space();
  const std::span<char> fresh = space.subspan(unread_.size());
  const std::size_t count = fresh.empty() ? 0 : tls_ ? decrypt(fresh) : receive(fresh);
  if (!tls_) end_ = socket_end_;
  if (!std::exchange(offer_again_, false) && count == 0) return {};
  std::ranges::copy(unread_, space.begin());
  return {space.data(), unread_.size() + count};
}

void Stream::keep_unread(std::string_view rest) {
  unread_ = rest;
  unread_.shrink_to_fit();
}

void Stream::offer_again() {
  offer_again_ = !unread_.empty();
  if (may_have_input() || end_ != End::none) poke();
}

void Stream::encrypt(std::string_view bytes) {
  std::size_t count = 0;
  if (bytes.empty() || write_failed_ || SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &count) == 1) return;
  write_failed_ = true;
  ERR_clear_error();
  poke();
}

void Stream::write(std::string_view bytes) { write(bytes, {}); }

void Stream::write(std::string_view first, std::string_view second) {
  if (!tls_) return transmit(first, second);
  encrypt(first);
  encrypt(second);
  after_tls(1);
}

std::size_t Stream::send_now(std::string_view first, std::string_view second) {
  std::array<iovec, 2> parts{
      {{const_cast<char*>(first.data()), first.size()}, {const_cast<char*>(second.data()), second.size()}}};
  const msghdr message{nullptr, 0, parts.data(), parts.size(), nullptr, 0, 0};
  constexpr int flags = MSG_NOSIGNAL | MSG_DONTWAIT;
  const ssize_t count = second.empty()
                            ? ::syscall(SYS_sendto, descriptor(), first.data(), first.size(), flags, nullptr, 0)
                            : ::sendmsg(descriptor(), &message, flags);
  if (count >= 0) {
    bytes_sent_ += static_cast<std::uint64_t>(count);
    return static_cast<std::size_t>(count);
  }
  if (errno == EAGAIN) return 0;
  // The peer may have answered before it went, so the reader is left to find the end.
  write_failed_ = true;
  poke();
  return first.size() + second.size();
}

void Stream::transmit(std::string_view first, std::string_view second) {
  if (first.empty()) std::swap(first, second);
  if (write_failed_ || first.empty()) return;
  const std::size_t sent = congested() ? 0 : send_now(first, second);
  if (sent == first.size() + second.size()) return;
  backlog_.add(first.substr(std::min(sent, first.size())), second.substr(sent - std::min(sent, first.size())));
  watch_.await_room();
}

void Stream::on_room() {
  if (congested()) backlog_sent_ += send_now(backlog_.view().substr(backlog_sent_), {});
  if (backlog_sent_ < backlog_.size()) return watch_.await_room();
  backlog_.release();
  backlog_sent_ = 0;
  handler_->on_drained(*this);
}

void Stream::say_goodbye() {
  if (!tls_ || SSL_is_init_finished(tls_.get()) != 1 || end_ == End::broken) return;
  SSL_shutdown(tls_.get());
  ERR_clear_error();
  after_tls(1);
}

void Stream::end_writing() { ::shutdown(descriptor(), SHUT_WR); }

void Stream::reset_on_close() {
  const linger at_once{1, 0};
  ::setsockopt(descriptor(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace penstock::net
