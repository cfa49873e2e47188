// What is read from bodies as they pass: cost, usage and secrets. Each is tried at every split.
#include <random>

#include "fixtures.h"
#include "http/frames.h"
#include "providers/body_reader.h"
#include "providers/redactor.h"
#include "providers/request_reader.h"

namespace penstock {
namespace {

providers::Description describe(const std::string& provider, const std::string& body, const std::string& path = "/x",
                                const std::string& type = "application/json") {
  const config::Upstream upstream = fixtures::upstream("provider: " + provider);
  providers::RequestReader reader;
  reader.start(upstream.dialect, fixtures::answer_head(200, "Content-Type: " + type + "\r\n"), true);
  for (const char& byte : body) reader.feed({&byte, 1});
  providers::Description description;
  providers::describe_model(upstream.dialect, path, description);
  providers::describe_resource(upstream.dialect, "GET", path, description);
  reader.describe(description);
  return description;
}

TEST(Describe, EachProviderEstimatesByItsOwnRule) {
  const std::string body = R"({"messages":[")" + std::string(399, 'a') + R"("],"max_tokens":500,"model":"m"})";
  EXPECT_EQ(describe("openai", body).cost.tokens, 500);
  EXPECT_EQ(describe("anthropic", body).cost.tokens, 100);
  EXPECT_EQ(describe("groq", body).cost.tokens, 600);
}

TEST(Describe, AnEncodedFileCostsLittle) {
  EXPECT_LT(describe("openai", R"({"image":")" + std::string(200000, 'A') + "\"}").cost.tokens, 2000);
}

TEST(Describe, AFieldThatRepeatsWithoutEndIsNotCollectedWithoutEnd) {
  const config::Upstream upstream = fixtures::upstream("provider: openai");
  providers::JsonScan scan;
  scan.start(upstream.dialect.request_query);
  scan.feed(R"({"model":[)");
  for (int count = 0; count < 10000; ++count) scan.feed("1,");
  EXPECT_LT(scan.values().size(), 2 * providers::JsonScan::most_values);
}

TEST(JsonScan, FindsAndCountsTheSameHoweverProseIsCut) {
  // As written, and its size once decoded.
  const std::vector<std::pair<std::string, std::size_t>> atoms{{" ", 1},
                                                               {"word ", 5},
                                                               {R"(\n)", 1},
                                                               {R"(\\)", 1},
                                                               {R"(\")", 1},
                                                               {"u", 1},
                                                               {R"(\u0434)", 2},
                                                               {R"(\u4e2d)", 3},
                                                               {R"(\ud83d\ude00)", 4},
                                                               {"\xc3\xa9", 2},
                                                               {R"(\",\"id\": \"no\"})", 13}};
  providers::JsonQuery query;
  query.add("**.id", 1);
  providers::JsonScan scan;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    const auto words = [&](std::size_t& decoded) {
      std::string text;
      for (std::size_t left = random() % (1U << random() % 10); left > 0; --left) {
        const auto& [written, size] = atoms[random() % atoms.size()];
        text += written;
        decoded += size;
      }
      return '"' + text + '"';
    };
    std::size_t prose = 0;
    std::size_t in_names = 0;
    std::vector<std::size_t> id_sizes(8);
    std::string body = "[";
    for (std::size_t& size : id_sizes) {
      body += "{" + words(in_names) + ": [" + words(prose) + "], \"id\": " + words(size) + "}, ";
      prose += size;
    }
    body += "0]";

    scan.start(query);
    const std::size_t step = 1 + random() % (1U << random() % 16);
    for (std::size_t at = 0; at < body.size(); at += step) scan.feed(std::string_view(body).substr(at, step));
    std::vector<std::size_t> found;
    for (const auto& value : scan.values()) found.push_back(value.text.size());
    ASSERT_EQ(found, id_sizes) << "seed " << seed;
    ASSERT_EQ(scan.prose(), prose) << "seed " << seed;
  }
}

TEST(Describe, TheModelIsTheRequestsOwn) {
  EXPECT_EQ(describe("openai", R"({"metadata":{"model":"no"},"text":"\"model\":\"no\"","model":"yes"})").model, "yes");
  EXPECT_EQ(describe("gemini", "{}", "/v1beta/models/gemini-pro:generateContent").model, "gemini-pro");
  EXPECT_EQ(describe("azure-openai", R"({"model":"no"})", "/openai/deployments/east/chat").model, "east");
}

TEST(Describe, TheModelIsFoundInAMultipartForm) {
  const auto part = [](const std::string& name, const std::string& value) {
    return "--a b\r\nContent-Disposition: form-data; " + name + "\r\nContent-Type: text/plain\r\n\r\n" + value + "\r\n";
  };
  const auto model_of = [](const std::string& parts) {
    return describe("openai", parts + "--a b--\r\n", "/x", "multipart/form-data; charset=utf-8; boundary=\"a b\"")
        .model;
  };
  const std::string decoy = "\r\n--a\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nno\r\n--a";
  const std::string file = part(R"(name="file"; filename="model")", decoy + std::string(5000, '-') + decoy);
  EXPECT_EQ(model_of(part("name=\"model\"", "yes") + file), "yes");
  EXPECT_EQ(model_of(file + part("name=\"models\"", "no") + part("name=model", "yes")), "yes");
  EXPECT_EQ(model_of(file), "");
}

TEST(FormFilter, DropsOnlyTheNamedFieldsAtEverySplit) {
  const std::vector<std::string> dropped{"token"};
  const std::string long_name(1000, 'n');
  const std::vector<std::pair<std::string, std::string>> forms{{"token=a&b=token%3D&c", "b=token%3D&c"},
                                                               {"a=1&%74oken=b=c&tokens=2&token", "a=1&tokens=2"},
                                                               {"token=a", ""},
                                                               {"&a=%zz+&&", "&a=%zz+&&"},
                                                               {long_name + "&token=", long_name}};
  for (const auto& [form, filtered] : forms) {
    for (std::size_t split = 0; split <= form.size(); ++split) {
      http::FormFilter filter(dropped);
      std::string out(filter.pass(form.substr(0, split), false));
      ASSERT_EQ(out.append(filter.pass(form.substr(split), true)), filtered);
    }
  }
}

TEST(FrameEdges, AreFoundForEachFormOfLength) {
  using namespace std::string_literals;
  const std::vector<std::string> frames{"\x89\0"s, "\x81\x7d"s + std::string(125, '~'),
                                        "\x82\x7e\1\2"s + std::string(258, '~'),
                                        "\x82\x7f\0\0\0\0\0\1\0\3"s + std::string(65539, '~')};
  for (const std::size_t step : {1, 7, 100000}) {
    http::FrameEdges edges;
    for (const std::string_view frame : frames) {
      for (std::size_t at = 0; at < frame.size(); at += step) {
        edges.feed(frame.substr(at, step));
        ASSERT_EQ(edges.is_inside_frame(), at + step < frame.size());
      }
    }
  }
}

TEST(Describe, ResourcesComeFromThePath) {
  EXPECT_EQ(describe("github", "", "/search/issues").resource, "search");
  EXPECT_EQ(describe("github", "", "/repos/a/search/issues").resource, "core");
  EXPECT_EQ(describe("discord", "", "/v10/channels/12/messages/34").resource, "GET channels/12/messages");
  EXPECT_EQ(describe("discord", "", "/v10/users/@me/guilds").resource, "GET users/@me/guilds");
  EXPECT_EQ(describe("discord", "", "/v10/webhooks/12/its-token").resource, "webhooks/12");
  EXPECT_EQ(describe("slack", "", "/chat.postMessage").resource, "chat.postMessage");
}

void expect_usage(const std::string& provider, bool is_stream, std::string_view body, double input, double output) {
  const config::Upstream upstream = fixtures::upstream("provider: " + provider);
  for (std::size_t split = 0; split < body.size(); split += 1 + body.size() / 500) {
    providers::BodyReader reader;
    reader.start(upstream.dialect, is_stream, {.usage = true});
    reader.feed(body.substr(0, split));
    reader.feed(body.substr(split));
    reader.finish();
    ASSERT_TRUE(reader.usage()) << split;
    EXPECT_EQ(std::pair(reader.usage()->input, reader.usage()->output), std::pair(input, output)) << split;
  }
}

TEST(Usage, IsReadFromJson) {
  expect_usage("openai", false, R"({"text":"\"usage\"","usage":{"prompt_tokens":7,"completion_tokens":9}})", 7, 9);
  expect_usage("gemini", false, R"({"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":9}})", 7, 0);
}

TEST(Usage, LaterEventsRestateTheTotal) {
  expect_usage("anthropic", true,
               "event: message_start\r\n"
               R"(data: {"message":{"usage":{"input_tokens":5,"cache_creation_input_tokens":2,)"
               R"("cache_read_input_tokens":900,"output_tokens":1}}})"
               "\r\n\r\ndata: {\"usage\":{\"output_tokens\":15}}\r\n\r\n",
               7, 15);
}

TEST(Usage, IsFoundAtTheEndOfAVeryLongEvent) {
  expect_usage("openai", true,
               "data: {\"usage\":null}\n\ndata: {\"response\":{\"text\":\"" + std::string(40000, 'a') +
                   "\",\"usage\":{\"input_tokens\":7,\"output_tokens\":9}}}\n\n",
               7, 9);
}

TEST(Redactor, NoSplitLetsASecretThroughOrChangesALength) {
  const providers::Secrets secrets{"sk-sk-secret"};
  const std::string_view text = "sk-sk-sk-secret, sk-sk-secre and sk-sk-secretsk-sk-secret sk-sk";
  for (std::size_t first = 0; first < text.size(); ++first) {
    for (std::size_t second = first; second < text.size(); ++second) {
      providers::Redactor redactor;
      redactor.start(secrets);
      std::string out;
      for (const auto piece : {text.substr(0, first), text.substr(first, second - first), text.substr(second)}) {
        out += redactor.pass(piece);
      }
      out += redactor.finish();
      ASSERT_THAT(out, testing::MatchesRegex(R"(sk-...\*{9}, sk-sk-secre and ...\*{9}...\*{9} sk-sk)"));
    }
  }
}

}  // namespace
}  // namespace penstock
