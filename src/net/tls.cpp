#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <stdexcept>
#include <utility>

#include "config/pem.h"
#include "http/url.h"

namespace penstock::net {
namespace {

using Context = std::unique_ptr<SSL_CTX, TlsDeleter>;

constexpr std::size_t most_tickets = 16;
constexpr std::size_t read_ahead_bytes = 64 * 1024;

std::string last_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_last_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "the connection closed";
}

void present(SSL_CTX* context, const std::string& certificate, const std::string& key) {
  const auto chain = config::certificates_in(certificate);
  if (SSL_CTX_use_cert_and_key(context, chain.at(0).get(), config::private_key_in(key).get(), nullptr, 1) != 1) {
    throw std::runtime_error("the certificate cannot be used: " + last_error());
  }
  for (std::size_t index = 1; index < chain.size(); ++index) SSL_CTX_add1_chain_cert(context, chain[index].get());
}

Context new_context(const SSL_METHOD* method) {
  Context context(SSL_CTX_new(method));
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context.get(), 1);
  SSL_CTX_set_default_read_buffer_len(context.get(), read_ahead_bytes);
  return context;
}

// Reading the system's bundle takes longer than all the rest of start-up, so it is done once, at the first need.
X509_STORE* system_authorities() {
  static X509_STORE* const store = [] {
    X509_STORE* made = X509_STORE_new();
    X509_STORE_set_default_paths(made);
    return made;
  }();
  return store;
}

}  // namespace

void TlsDeleter::operator()(SSL* session) const { SSL_free(session); }
void TlsDeleter::operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
void TlsDeleter::operator()(SSL_SESSION* ticket) const { SSL_SESSION_free(ticket); }

void forget_handshake(SSL* session) {
  for (auto* chain : {SSL_get_peer_cert_chain(session), SSL_get0_verified_chain(session)}) {
    while (X509* certificate = sk_X509_pop(chain)) X509_free(certificate);
  }
  // Giving a key a type empties it. Without renegotiation these are never used again.
  for (const int which : {SSL_CTRL_GET_TMP_KEY, SSL_CTRL_GET_PEER_TMP_KEY}) {
    EVP_PKEY* key = nullptr;
    if (SSL_ctrl(session, which, 0, &key) == 1) EVP_PKEY_set_type(key, EVP_PKEY_X25519);
    EVP_PKEY_free(key);
  }
}

std::string tls_error(SSL* session) {
  const long verdict = SSL_get_verify_result(session);
  return verdict == X509_V_OK ? last_error()
                              : std::string("certificate refused: ") + X509_verify_cert_error_string(verdict);
}

TlsServer::TlsServer(const std::string& certificate, const std::string& key)
    : context_(new_context(TLS_server_method())) {
  present(context_.get(), certificate, key);
}

TlsSession TlsServer::session() const {
  TlsSession session(SSL_new(context_.get()));
  SSL_set_accept_state(session.get());
  return session;
}

TlsClient::TlsClient(std::string host, const std::string& trusted, const std::string& certificate,
                     const std::string& key)
    : host_(std::move(host)), trusts_system_(trusted.empty()) {
  if (trusted.empty() && certificate.empty()) return;
  prepare();
  if (!certificate.empty()) present(context_.get(), certificate, key);
  if (trusted.empty()) return;
  for (const auto& each : config::certificates_in(trusted))
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context_.get()), each.get());
}

void TlsClient::prepare() {
  context_ = new_context(TLS_client_method());
  SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
  X509_VERIFY_PARAM* checks = SSL_CTX_get0_param(context_.get());
  X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT | X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
  if (http::is_ip_address(host_)) {
    X509_VERIFY_PARAM_set1_ip_asc(checks, host_.c_str());
  } else {
    X509_VERIFY_PARAM_set1_host(checks, host_.data(), host_.size());
  }
  SSL_CTX_set_session_cache_mode(context_.get(), SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
  SSL_CTX_sess_set_new_cb(context_.get(), keep_ticket);
  SSL_CTX_set_app_data(context_.get(), this);
}

int TlsClient::keep_ticket(SSL* session, SSL_SESSION* ticket) {
  auto& client = *static_cast<TlsClient*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(session)));
  const std::lock_guard lock(client.mutex_);
  if (client.tickets_.size() == most_tickets) client.tickets_.erase(client.tickets_.begin());
  client.tickets_.emplace_back(ticket);
  return 1;
}

TlsSession TlsClient::session() {
  const std::lock_guard lock(mutex_);
  if (!context_) prepare();
  if (std::exchange(trusts_system_, false)) SSL_CTX_set1_cert_store(context_.get(), system_authorities());
  TlsSession session(SSL_new(context_.get()));
  SSL_set_connect_state(session.get());
  if (!http::is_ip_address(host_)) SSL_set_tlsext_host_name(session.get(), host_.c_str());
  if (!tickets_.empty()) {
    // A copy, since OpenSSL spoils a session for others once it has been resumed. The last ticket is used again and
    // again.
    const std::unique_ptr<SSL_SESSION, TlsDeleter> copy(SSL_SESSION_dup(tickets_.back().get()));
    SSL_set_session(session.get(), copy.get());
    if (tickets_.size() > 1) tickets_.pop_back();
  }
  return session;
}

}  // namespace penstock::net
