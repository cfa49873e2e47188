// A message that is accepted whole means the same in pieces, and holds nothing that could start a line of its own.
#include "fuzz.h"
#include "http/parser.h"

namespace penstock::fuzz {
namespace {

std::optional<std::string> parse(http::Parser::Kind kind, std::string_view text, std::size_t step) {
  http::Head head;
  http::Parser parser;
  parser.start(kind, head);
  std::string unread;
  std::string meaning;
  bool has_head = false;
  while (!text.empty() && !parser.fault() && !(has_head && parser.done())) {
    unread += text.substr(0, step);
    text.remove_prefix(std::min(step, text.size()));
    std::string_view input = unread;
    has_head = has_head || parser.read_head(input);
    for (std::string_view piece; has_head && !parser.fault() && !(piece = parser.read_body(input)).empty();)
      meaning += piece;
    unread = std::string(input);
  }
  if (!has_head || parser.fault() || !parser.done()) return std::nullopt;
  require(!(head.chunked && head.content_length) && http::is_field_value(head.target()));
  for (const auto& line : head.lines()) {
    require(http::is_token(head.name(line)) && http::is_field_value(head.value(line)));
    meaning += head.whole(line);
  }
  return meaning.append(head.target()) + std::to_string(text.size() + unread.size());
}

}  // namespace

void run(std::string_view input) {
  const auto choice = static_cast<unsigned char>(input[0]);
  const auto kind = static_cast<http::Parser::Kind>(choice % 3);
  const auto whole = parse(kind, input.substr(1), input.size());
  const auto pieces = parse(kind, input.substr(1), 1 + choice / 3 % 9);
  require(!whole || !pieces || whole == pieces);
}

}  // namespace penstock::fuzz
