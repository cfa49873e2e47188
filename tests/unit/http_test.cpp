#include <random>

#include "fixtures.h"
#include "http/date.h"
#include "http/parser.h"
#include "http/url.h"
#include "providers/calendar.h"

namespace penstock {
namespace {

using Kind = http::Parser::Kind;

// The target and body of a message that arrives in pieces of `size` bytes, after a first of `first`.
std::string parse(Kind kind, std::string_view text, std::size_t first, std::size_t size) {
  http::Head head;
  http::Parser parser;
  parser.start(kind, head);
  std::string unread;
  std::string body;
  bool has_head = false;
  for (std::size_t count = first; !text.empty() && !parser.fault(); count = size) {
    unread += text.substr(0, count);
    text.remove_prefix(std::min(count, text.size()));
    std::string_view input = unread;
    has_head = has_head || parser.read_head(input);
    for (std::string_view piece; has_head && !(piece = parser.read_body(input)).empty();) body += piece;
    unread = std::string(input);
  }
  return parser.done() && !parser.fault() && unread.empty() ? std::string(head.target()) + ' ' + body : "incomplete";
}

TEST(Parser, GivesTheSameAtEverySplit) {
  const std::string chunked = "POST /a HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n";
  const std::vector<std::tuple<Kind, std::string, std::string>> messages{
      {Kind::request, "\r\nPUT /a?b HTTP/1.1\r\nHost: h\r\nContent-Length: 5\r\n\r\nhello", "/a?b hello"},
      {Kind::request, chunked + "0\r\n\r\n", "/a "},
      {Kind::request, chunked + "000\r\nA: b\r\n\r\n", "/a "},
      {Kind::request, chunked + "1;x=\"y\"\r\n0\r\n0A\r\n0\r\n\r\n56789\r\n0\r\nA: b\r\n\r\n", "/a 00\r\n\r\n56789"},
      {Kind::response, "HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nhi", " hi"},
      {Kind::response, "HTTP/1.1 204\r\n\r\n", " "},
      {Kind::response_to_head, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n", "OK "},
  };
  for (const auto& [kind, text, expected] : messages) {
    for (std::size_t first = 1; first <= text.size(); ++first) {
      EXPECT_EQ(parse(kind, text, first, text.size()), expected) << text << first;
      EXPECT_EQ(parse(kind, text, first, 1), expected) << text << first;
    }
  }
}

TEST(Duration, IsReadAsPeopleAndProvidersWriteIt) {
  for (const auto& [text, seconds] : std::vector<std::pair<std::string, double>>{{"250ms", 0.25},
                                                                                 {"60s", 60},
                                                                                 {"1 min", 60},
                                                                                 {" 1.5 Hours ", 5400},
                                                                                 {"6m0s", 360},
                                                                                 {"1h 30m", 5400},
                                                                                 {"0", 0}}) {
    EXPECT_EQ(http::parse_duration(text), seconds) << text;
  }
  for (const char* text : {"", "5", "-1s", "s", "1e3s", "1..2s", "1 fortnight", "nan"}) {
    EXPECT_FALSE(http::parse_duration(text)) << text;
  }
}

TEST(Find, AgreesWithTheStandardLibrary) {
  std::minstd_rand random(1);
  const auto letters = [&](std::size_t count) {
    std::string text(count, 'a');
    for (char& letter : text) letter = "ab\xff"[random() % 3];
    return text;
  };
  for (int round = 0; round < 20000; ++round) {
    const std::string text = letters(random() % 100);
    const std::string word = letters(2 + random() % 5);
    ASSERT_EQ(http::find(text, word), text.find(word));
  }
}

TEST(Url, APortMustBeANumber) {
  EXPECT_EQ(http::parse_url("HTTPS://Example.com:8443/v2/")->path, "/v2");
  for (const char* text :
       {"https://me:pass/word@example.com", "https://example.com:99999", "https://", "example.com"}) {
    EXPECT_FALSE(http::parse_url(text)) << text;
  }
}

std::string end_of(const providers::PeriodEnd& period, const char* instant) {
  return http::format_timestamp(period(*http::parse_timestamp(instant)));
}

TEST(Calendar, DaysFollowDaylightSaving) {
  const auto pacific = providers::days_in("America/Los_Angeles");
  EXPECT_EQ(end_of(pacific, "2026-03-08T07:59:59Z"), "2026-03-08T08:00:00Z");
  EXPECT_EQ(end_of(pacific, "2026-03-08T08:00:00Z"), "2026-03-09T07:00:00Z");
  EXPECT_EQ(end_of(pacific, "2026-11-01T07:00:00Z"), "2026-11-02T08:00:00Z");
  // This day had no midnight.
  EXPECT_EQ(end_of(providers::days_in("America/Sao_Paulo"), "2018-11-03T12:00:00Z"), "2018-11-04T03:00:00Z");
}

TEST(Calendar, AShortMonthResetsOnItsLastDay) {
  const auto months = providers::months_in("UTC", 31);
  EXPECT_EQ(end_of(months, "2027-01-31T00:00:00Z"), "2027-02-28T00:00:00Z");
  EXPECT_EQ(end_of(months, "2027-02-28T00:00:00Z"), "2027-03-31T00:00:00Z");
  EXPECT_EQ(end_of(months, "2028-02-01T00:00:00Z"), "2028-02-29T00:00:00Z");
  EXPECT_EQ(end_of(months, "2027-12-31T12:00:00Z"), "2028-01-31T00:00:00Z");
}

}  // namespace
}  // namespace penstock
