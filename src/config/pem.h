#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <vector>

namespace penstock::config {

using Certificate = std::shared_ptr<X509>;
using PrivateKey = std::shared_ptr<EVP_PKEY>;

// Each is empty if the text holds none that can be read.
std::vector<Certificate> certificates_in(const std::string& pem);
PrivateKey private_key_in(const std::string& pem);

bool is_key_of(const PrivateKey& key, const Certificate& certificate);

}  // namespace penstock::config
