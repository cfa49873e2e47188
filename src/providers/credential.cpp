#include "providers/credential.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <array>
#include <boost/algorithm/string/replace.hpp>

#include "http/text.h"
#include "http/url.h"

namespace penstock::providers {
namespace {

// Anything shorter turns up in honest text by chance, and masking it would corrupt answers.
constexpr std::size_t shortest_secret = 8;

}  // namespace

Credential Credential::make(const Auth& auth, const std::string& given) {
  // People paste a key with the scheme that goes before it.
  const std::string_view scheme = std::string_view(auth.value).substr(0, auth.value.find("{key}"));
  const std::string key = given.substr(scheme.ends_with(' ') && http::istarts_with(given, scheme) ? scheme.size() : 0);
  Credential credential;
  std::vector<std::string> forms{key, http::percent_encode(key), boost::replace_all_copy(key, "/", "\\/")};
  forms.push_back(boost::replace_all_copy(forms[1], "%2F", "/"));
  switch (auth.kind) {
    case Auth::Kind::header:
      credential.field = fmt::format("{}: {}\r\n", auth.name, boost::replace_all_copy(auth.value, "{key}", key));
      break;
    case Auth::Kind::query: credential.parameter = http::percent_encode(auth.name) + '=' + forms[1]; break;
    case Auth::Kind::basic: {
      const std::string token = http::base64_encode(auth.name == "{key}" ? key + ':' : auth.name + ':' + key);
      credential.field = fmt::format("Authorization: Basic {}\r\n", token);
      forms.push_back(token.substr(0, token.find('=')));
      break;
    }
  }
  for (std::string& form : forms) {
    if (key.size() >= shortest_secret && std::ranges::count(credential.secrets, form) == 0)
      credential.secrets.push_back(std::move(form));
  }
  return credential;
}

std::string fingerprint(std::string_view secret) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace penstock::providers
