// What each provider's answers mean. The vectors in data/ are assembled from the providers' documented formats, and
// their meanings are model-labelled.
#include "providers/judge.h"

#include <boost/json.hpp>

#include "fixtures.h"
#include "http/date.h"

namespace penstock {
namespace {

namespace json = boost::json;
using pacing::Verdict;

struct Vector {
  json::value value;
  std::string text(std::string_view name) const { return std::string(value.at(name).as_string()); }
};

void PrintTo(const Vector& vector, std::ostream* out) { *out << vector.text("name"); }

std::vector<Vector> vectors() {
  std::vector<Vector> all;
  json::value parsed = json::parse(fixtures::data_file("provider-cases.json"));
  for (json::value& each : parsed.as_array()) all.push_back({std::move(each)});
  return all;
}

providers::Judgement judge(const std::string& provider, int status, const std::string& fields,
                           const std::string& body = "", const std::string& path = "/x", double now = 1.8e9) {
  const config::Upstream upstream = fixtures::upstream(provider.empty() ? "keys: a" : "provider: " + provider);
  providers::Judgement judgement;
  providers::judge(upstream.dialect, fixtures::answer_head(status, fields), path, body, now, judgement);
  return judgement;
}

std::optional<double> requests_left(const providers::Judgement& judgement) {
  std::optional<double> least = judgement.quota_left;
  for (const pacing::Reading& reading : judgement.readings) {
    if (reading.unit == pacing::Unit::requests) least = std::min(reading.remaining, least.value_or(reading.remaining));
  }
  return least;
}

std::optional<double> number(const json::value& value) {
  return value.is_null() ? std::nullopt : std::optional(value.to_number<double>());
}

class ProviderVector : public testing::TestWithParam<Vector> {};

TEST_P(ProviderVector, MeansWhatItSays) {
  const Vector& vector = GetParam();
  std::string fields;
  for (const auto& field : vector.value.at("headers").as_object()) {
    fields += std::string(field.key()) + ": " + field.value().as_string().c_str() + "\r\n";
  }
  const std::string provider = vector.text("provider");
  const auto judgement =
      judge(provider == "ietf" || provider == "rfc9110" ? "" : provider, vector.value.at("status").to_number<int>(),
            fields, vector.text("body"), vector.text("name").find("graphql") != std::string::npos ? "/graphql" : "/x",
            *http::parse_timestamp(vector.text("now")));
  const json::value& means = vector.value.at("means");
  EXPECT_EQ(pacing::name_of(judgement.verdict, pacing::verdict_names), means.at("verdict").as_string().c_str());
  EXPECT_NEAR(judgement.wait.value_or(-1), number(means.at("wait_s")).value_or(-1), 1e-3);
  EXPECT_EQ(requests_left(judgement), number(means.at("remaining")));
}

INSTANTIATE_TEST_SUITE_P(Sample, ProviderVector, testing::ValuesIn(vectors()), [](const auto& info) {
  std::string name = info.param.text("name");
  std::ranges::replace(name, '-', '_');
  return name;
});

TEST(Judge, ABare401ProvesNothing) { EXPECT_TRUE(judge("", 401, "").unsure); }

TEST(Judge, AResetIsReadOnTheProvidersClock) {
  const std::string fields =
      "Date: " + http::format_date(1.8e9 + 600) + "\r\nX-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: 1800000630\r\n";
  EXPECT_EQ(judge("", 429, fields).wait, 30);
}

TEST(Judge, ACachedAnswerSaysNothingOfThePresent) {
  EXPECT_TRUE(judge("", 200, "Age: 5\r\nX-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: 30\r\n").readings.empty());
}

TEST(Judge, ABodyThatIsNotJsonFallsBackOnTheStatus) {
  EXPECT_EQ(judge("openai", 429, "", "<html>insufficient_quota</html>").verdict, Verdict::throttled);
  EXPECT_EQ(judge("gemini", 400, "", "{\"error\":").verdict, Verdict::client_error);
}

TEST(Judge, TextThatARequestPutIntoAnErrorCondemnsNoKey) {
  const std::string body = R"({"error":{"message":"Unknown field: Your credit balance is too low"}})";
  EXPECT_EQ(judge("anthropic", 400, "", body).verdict, Verdict::client_error);
}

TEST(Judge, OnlyAFailureThatDidNoWorkIsRepeatable) {
  EXPECT_EQ(judge("", 503, "").repeatable, std::nullopt);
  EXPECT_EQ(judge("shopify", 503, "", "<html>").repeatable, std::nullopt);
  EXPECT_EQ(judge("stripe", 500, "Stripe-Should-Retry: false\r\n").repeatable, false);
  EXPECT_EQ(judge("", 503, "Retry-After: 1\r\n").repeatable, true);
  EXPECT_EQ(judge("anthropic", 529, "").repeatable, true);
}

}  // namespace
}  // namespace penstock
