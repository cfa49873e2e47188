#pragma once

#include <optional>
#include <string>

#include "http/text.h"
#include "pacing/types.h"
#include "providers/dialect.h"

namespace penstock::proxy {

// An error that the proxy answers by itself.
struct Problem {
  int status = 0;
  std::string_view cause;  // an error type from RFC 9209
  std::string message;
  std::optional<pacing::Seconds> retry_after;
  bool may_retry = true;  // false: a retry would be unsafe or futile
};

// A request that will never do.
Problem bad_request(int status, std::string message);
// The scheduler would not send the call. `wait` is how long until it could, and `patience` how long the call had.
Problem refusal(std::string_view upstream, pacing::Reason reason, pacing::Seconds wait, pacing::Seconds patience);

// `reason` in words that complete "Calls are waiting because ...".
std::string_view explain(pacing::Reason reason);

// Writes all but the last fields and the empty line, and returns the body.
std::string write_problem(http::Buffer& out, const Problem& problem, const providers::Dialect* dialect);
void write_date(http::Buffer& out);

}  // namespace penstock::proxy
