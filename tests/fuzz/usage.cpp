// Bodies in any pieces give sane usage, and never let the key through.
#include "fuzz.h"
#include "http/parser.h"
#include "providers/body_reader.h"
#include "providers/redactor.h"
#include "providers/request_reader.h"

namespace penstock::fuzz {

void run(std::string_view input) {
  const auto choice = static_cast<unsigned char>(input[0]);
  const providers::Dialect& dialect = preset(input[0])->dialect;
  const std::string_view body = input.substr(1);
  const providers::Secrets secrets{"secret-key"};
  providers::BodyReader reader;
  providers::RequestReader request;
  providers::Redactor redactor;
  reader.start(dialect, choice % 2 == 0, {true, true, true});
  http::Head head;
  http::Parser parser;
  std::string_view lines = choice % 3 == 0 ? "POST / HTTP/1.0\r\nContent-Type: multipart/form-data; boundary=b\r\n\r\n"
                                           : "POST / HTTP/1.0\r\n\r\n";
  parser.start(http::Parser::Kind::request, head);
  require(parser.read_head(lines));
  request.start(dialect, head, true);
  redactor.start(secrets);
  std::string passed;
  for (std::size_t at = 0, step = 1 + choice * choice / 32; at < body.size(); at += step) {
    reader.feed(body.substr(at, step));
    request.feed(body.substr(at, step));
    passed += redactor.pass(body.substr(at, step));
  }
  reader.finish();
  passed += redactor.finish();
  require(passed.size() == body.size() && passed.find(secrets[0]) == std::string::npos);
  require(body.find(secrets[0]) != std::string_view::npos || passed == body);
  const pacing::Usage usage = reader.usage().value_or(pacing::Usage{});
  require(usage.input >= 0 && usage.output >= 0 && usage.input + usage.output < 1e15);
  providers::Description description;
  request.describe(description);
  require(description.cost.tokens >= description.cost.least_tokens && description.cost.tokens < 1e13);
}

}  // namespace penstock::fuzz
