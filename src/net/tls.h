#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

struct ssl_st;
struct ssl_ctx_st;
struct ssl_session_st;

namespace penstock::net {

struct TlsDeleter {
  void operator()(ssl_st* session) const;
  void operator()(ssl_ctx_st* context) const;
  void operator()(ssl_session_st* ticket) const;
};
using TlsSession = std::unique_ptr<ssl_st, TlsDeleter>;

// Frees the certificates and key shares of a finished handshake, which are much of a connection's memory.
void forget_handshake(ssl_st* session);
// Why the last operation on this session failed, in words.
std::string tls_error(ssl_st* session);

// The constructors take PEM text, and throw std::runtime_error if it is unusable.

class TlsServer {
 public:
  TlsServer(const std::string& certificate, const std::string& key);
  TlsSession session() const;

 private:
  std::unique_ptr<ssl_ctx_st, TlsDeleter> context_;
};

// Always verifies the certificate and the name. Resumes sessions.
class TlsClient {
 public:
  // With nothing in `trusted`, the system's authorities are.
  TlsClient(std::string host, const std::string& trusted, const std::string& certificate, const std::string& key);
  TlsSession session();

 private:
  static int keep_ticket(ssl_st* session, ssl_session_st* ticket);
  void prepare();

  std::string host_;
  std::unique_ptr<ssl_ctx_st, TlsDeleter> context_;
  bool trusts_system_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<ssl_session_st, TlsDeleter>> tickets_;
};

}  // namespace penstock::net
