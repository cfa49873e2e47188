#include "config/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

namespace penstock::config {
namespace {

auto reader_of(const std::string& pem) {
  return std::unique_ptr<BIO, decltype(&BIO_free)>(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
}

int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

}  // namespace

std::vector<Certificate> certificates_in(const std::string& pem) {
  std::vector<Certificate> all;
  if (pem.empty()) return all;
  const auto reader = reader_of(pem);
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, no_passphrase, nullptr))
    all.emplace_back(next, X509_free);
  ERR_clear_error();
  return all;
}

PrivateKey private_key_in(const std::string& pem) {
  PrivateKey key(PEM_read_bio_PrivateKey(reader_of(pem).get(), nullptr, no_passphrase, nullptr), EVP_PKEY_free);
  ERR_clear_error();
  return key;
}

bool is_key_of(const PrivateKey& key, const Certificate& certificate) {
  const bool matches = key && X509_check_private_key(certificate.get(), key.get()) == 1;
  ERR_clear_error();
  return matches;
}

}  // namespace penstock::config
