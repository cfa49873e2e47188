// Bodies in any pieces give sane usage, and never let the key through.
#include "fuzz.h"
#include "providers/body_reader.h"
#include "providers/describe.h"
#include "providers/redactor.h"

namespace penstock::fuzz {

void run(std::string_view input) {
  const auto choice = static_cast<unsigned char>(input[0]);
  const providers::Dialect& dialect = preset(input[0])->dialect;
  const std::string_view body = input.substr(1);
  const providers::Secrets secrets{"secret-key"};
  providers::BodyReader reader;
  providers::JsonScan scan;
  providers::Redactor redactor;
  reader.start(dialect, choice % 2 == 0, {true, true, true});
  scan.start(dialect.request_query);
  redactor.start(secrets);
  std::string passed;
  for (std::size_t at = 0, step = 1 + choice / 4; at < body.size(); at += step) {
    reader.feed(body.substr(at, step));
    scan.feed(body.substr(at, step));
    passed += redactor.pass(body.substr(at, step));
  }
  reader.finish();
  passed += redactor.finish();
  require(passed.size() == body.size() && passed.find(secrets[0]) == std::string::npos);
  require(body.find(secrets[0]) != std::string_view::npos || passed == body);
  const pacing::Usage usage = reader.usage().value_or(pacing::Usage{});
  require(usage.input >= 0 && usage.output >= 0 && usage.input + usage.output < 1e15);
  providers::Description description;
  providers::describe_body(dialect, scan, description);
  require(description.cost.tokens >= description.cost.least_tokens && description.cost.tokens < 1e13);
}

}  // namespace penstock::fuzz
