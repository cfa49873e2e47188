#include "fixtures.h"

namespace penstock {
namespace {

using fixtures::load;
using fixtures::upstream;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::vector<std::string> values_of(const config::Upstream& upstream) {
  std::vector<std::string> values;
  for (const config::Key& key : upstream.keys) values.push_back(key.value);
  return values;
}

TEST(Config, EveryErrorHasItsLineAndItsFix) {
  const config::Loaded loaded = load(R"(listen: nowhere
threads: 2
threads: 3
upstreams:
  api:
    url: https://api.example.com
    keys: [${UNSET}]
    limts: []
    queue: {max_wait: 30}
    ca_file: missing.pem
    limits:
      - {requests: 5, per: month, timezone: Mars/Olympus}
      - {requests: 0, per: 1s}
)");
  const auto error = [](int line, const char* words) {
    return AllOf(StartsWith("penstock.yaml:" + std::to_string(line) + ": "), HasSubstr(words));
  };
  EXPECT_THAT(loaded.errors,
              ElementsAre(error(1, "such as 127.0.0.1:8787"), error(3, "set twice"), error(7, "UNSET is not set"),
                          error(8, "did you mean `limits`"), error(9, "with a unit"), error(10, "cannot read"),
                          error(12, "no such time zone"), error(13, "from 1 to")));
}

TEST(Config, ASettingThatWouldDoNothingIsAnError) {
  for (const char* settings :
       {"keys: []", "keys: ''", "keys: ", "concurrency: {kp: 1}", "limits: [{concurrent: 1, per: 1s}]",
        "limits: [{requests: 1, per: day, burst: 2}]", "limits: [{requests: 1, per: 1h, timezone: UTC}]",
        "limits: [{requests: 1, tokens: 1, per: 1s}]", "auth: {header: a, query: b}", "auth: {value: Bearer}",
        "headers: {Host: a}", "keys: $KEY", "limits: [{requests: 1.000, per: 1s}]", "limits: [{requests: 1, per: 1M}]",
        "answers: [{means: throttled, blame: model}]", "keys: [{name: a, value: b}, {name: a, value: c}]"}) {
    EXPECT_THROW(upstream(settings), std::invalid_argument) << settings;
  }
}

TEST(Config, VariablesExpandInsideValuesAndStayText) {
  const auto loaded =
      load("upstreams: {a: {provider: openai, keys: [x${A}, '${B:-fallback}', $${A}]}}", {{"A", "]: #"}});
  ASSERT_THAT(loaded.errors, ElementsAre());
  EXPECT_THAT(values_of(*loaded.settings->upstreams[0]), ElementsAre("x]: #", "fallback", "${A}"));
}

TEST(Config, CommasPartKeysWhereverTheyAreListed) {
  EXPECT_THAT(values_of(upstream("keys: ['a, b', c]")), ElementsAre("a", "b", "c"));
}

TEST(Config, AStrayCommaIsAnErrorAndNotAHang) {
  for (const char* text : {",", "{upstreams: {a: {provider: openai}}},"}) {
    EXPECT_THAT(load(text).errors, ElementsAre(HasSubstr("a comma")));
  }
}

TEST(Config, APeriodMayBeWrittenInManyWays) {
  for (const std::string per : {"60s", "1m", "1 min", "1 Minute", "minute", "' 60 s '"}) {
    EXPECT_EQ(upstream("Limits: {Requests: 1_000, per: " + per + "}").limits.at(0).label, "1000 requests per 1m")
        << per;
  }
}

TEST(Config, AGivenSettingReplacesThePresets) {
  EXPECT_EQ(upstream("provider: tinify").limits.size(), 3);
  EXPECT_EQ(upstream("provider: tinify, limits: [{concurrent: 1}]").limits.size(), 1);
}

TEST(Config, FilesAreFoundFromItsOwnFolder) {
  const fixtures::Folder folder;
  folder.write("secret", "\xEF\xBB\xBFthe-key\r\n");
  folder.write("mine.yaml", "url: https://api.example.com\nauth: {query: token}\n");
  const auto loaded = load("upstreams: {a: {provider: mine.yaml, keys: [{file: secret}]}}", {}, folder / "a.yaml");
  ASSERT_THAT(loaded.errors, ElementsAre());
  EXPECT_THAT(values_of(*loaded.settings->upstreams[0]), ElementsAre("the-key"));
  EXPECT_EQ(loaded.settings->upstreams[0]->dialect.auth.name, "token");
}

TEST(KeyFile, WorksAsPeopleSaveIt) {
  const fixtures::Folder folder;
  for (const char* text : {"one\ntwo", "\xEF\xBB\xBFone\r\ntwo\r\n", "one\rtwo\r",
                           "# keys\n\n  one \t\n\ntwo # spare\none\n", "\"one\",\n'two',\n", "one\xC2\xA0\ntwo"}) {
    EXPECT_THAT(values_of(upstream("keys_file: " + folder.write("keys", text).string())), ElementsAre("one", "two"));
  }
}

TEST(KeyFile, ThatIsEmptyOrAmbiguousIsAnError) {
  const fixtures::Folder folder;
  for (const auto& [text, words] :
       std::vector<std::pair<std::string, std::string>>{{"# none\n", "holds no keys"},
                                                        {"one\ntwo three\n", "keys:2: "},
                                                        {"API_KEY=one\n", "not a bare key"},
                                                        {"one;two\n", "not a bare key"},
                                                        {{"\xFF\xFEo\0n\0e\0", 8}, "UTF-16"}}) {
    folder.write("keys", text);
    EXPECT_THAT(load("upstreams: {a: {provider: openai, keys_file: keys}}", {}, folder / "a.yaml").errors,
                ElementsAre(HasSubstr(words)));
  }
}

}  // namespace
}  // namespace penstock
