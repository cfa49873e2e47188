#include "fixtures.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "http/parser.h"

namespace penstock::fixtures {

config::Loaded load(const std::string& text, const Variables& variables, const std::filesystem::path& path) {
  return config::load_text(text, path, [variables](const std::string& name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
}

config::Upstream upstream(const std::string& settings) {
  const config::Loaded loaded = load("upstreams: {api: {url: 'http://127.0.0.1:1', " + settings + "}}");
  if (!loaded.settings) throw std::invalid_argument(loaded.errors.front());
  return *loaded.settings->upstreams.front();
}

http::Head answer_head(int status, const std::string& fields) {
  http::Head head;
  http::Parser parser;
  parser.start(http::Parser::Kind::response_to_head, head);
  const std::string text = "HTTP/1.1 " + std::to_string(status) + " Status\r\n" + fields + "\r\n";
  std::string_view input = text;
  EXPECT_TRUE(parser.read_head(input)) << text;
  return head;
}

Folder::Folder() {
  std::string name = testing::TempDir() + "penstock-XXXXXX";
  path_ = ::mkdtemp(name.data());
}

Folder::~Folder() { std::filesystem::remove_all(path_); }

std::filesystem::path Folder::write(const std::string& name, const std::string& text) const {
  std::ofstream(path_ / name, std::ios::binary) << text;
  return path_ / name;
}

std::string data_file(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(TEST_DATA "/" + name).rdbuf();
  return text.str();
}

}  // namespace penstock::fixtures
