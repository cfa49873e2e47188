#pragma once

#include <string>
#include <vector>

#include "providers/dialect.h"

namespace penstock::providers {

// A key, ready to be put into requests and to be recognised in answers.
struct Credential {
  static Credential make(const Auth& auth, const std::string& key);

  std::string field;                 // `name: value CRLF`, or nothing
  std::string parameter;             // `name=value`, or nothing
  std::vector<std::string> secrets;  // each form in which the key could come back
};

// SHA-256, in hexadecimal.
std::string fingerprint(std::string_view secret);

}  // namespace penstock::providers
