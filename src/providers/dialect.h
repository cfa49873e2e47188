#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/head.h"
#include "pacing/policy.h"
#include "providers/calendar.h"
#include "providers/json_scan.h"
#include "providers/pattern.h"

namespace penstock::providers {

// Where a key goes in a request.
struct Auth {
  enum class Kind : std::uint8_t { header, query, basic };

  Kind kind = Kind::header;
  std::string name = "Authorization";  // of the header, the parameter or the user
  std::string value = "Bearer {key}";
};

// The headers that describe one allowance.
struct MeterSpec {
  pacing::Unit unit = pacing::Unit::requests;
  http::FieldName limit;
  http::FieldName remaining;
  http::FieldName used;  // a count, or `used/limit`
  http::FieldName reset;
  http::FieldName window_field;
  pacing::Seconds window = 0;
};

// One kind of answer, and what it means. All its conditions must hold.
struct AnswerRule {
  struct BodyTest {
    int tag;
    Pattern pattern;
  };
  struct HeaderTest {
    http::FieldName name;
    Pattern pattern;
  };

  std::vector<int> statuses;  // empty: any error
  Pattern path;
  std::vector<BodyTest> body;
  std::vector<HeaderTest> headers;
  std::optional<BodyTest> ascending;  // its two groups are numbers, and the second is the larger

  pacing::Verdict verdict = pacing::Verdict::client_error;
  std::optional<pacing::Blame> blame;
  bool unsure = false;
  std::optional<bool> repeatable;
  bool in_stream = false;  // after a success status, it comes only as an event of a stream
  PeriodEnd until;
  std::optional<pacing::Seconds> usual_wait;
};

// Text in an error's body that says how long to wait.
struct WaitHint {
  int tag;
  Pattern pattern;  // empty: the whole value, which then outranks Retry-After
};

struct NamedPath {
  Pattern path;
  std::string name;
  bool by_method = false;
};

// How one API is spoken to and understood. Presets and users describe it in the same words.
struct Dialect {
  // Tags in `request_query` and `success_query`.
  enum Tag : int { model, max_output, reference, input_tokens, output_tokens, made_id, url };
  enum class Estimate : std::uint8_t { sum, larger, prompt };

  Auth auth;
  std::vector<http::FieldName> drop_headers;
  std::vector<std::string> drop_query;
  std::vector<std::string> drop_form;
  std::string error_body;  // with {type}, {message} and {status}

  pacing::By limited_by = pacing::By::nothing;
  Pattern model_in_path;
  std::string model_field;  // in a multipart form
  std::vector<NamedPath> resources;
  Estimate estimate = Estimate::sum;
  JsonQuery request_query;

  std::vector<MeterSpec> meters;
  bool standard_meters = true;
  http::FieldName quota_used;
  http::FieldName quota_left;
  bool errors_in_streams = false;
  std::vector<AnswerRule> answers;
  std::vector<WaitHint> wait_hints;
  JsonQuery error_query;  // its tags are those of the rules and hints

  JsonQuery success_query;
  std::vector<std::string> usage_words;  // an event that holds none of these reports no usage
  Pattern makes_resources;               // the paths whose answers name something new; empty: none
  Pattern has_urls;                      // the paths whose answers hold URLs to rewrite; empty: none
  std::vector<http::FieldName> url_headers;
  bool has_references = false;
};

}  // namespace penstock::providers
