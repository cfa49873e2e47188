#include <fmt/format.h>
#include <re2/re2.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <sstream>
#include <unordered_set>
#include <utility>

#include "config/node.h"
#include "http/text.h"

namespace penstock::config {
namespace {

constexpr std::size_t most_nodes = 500000;
constexpr std::size_t most_text_bytes = 64 << 20;
constexpr int most_depth = 32;
// A private-use character. It brackets the number of a `${...}`, whose braces YAML would otherwise take for its own.
constexpr std::string_view bracket = "\xEE\x80\x80";

struct TooLarge {};

struct Ignorer final : YAML::EventHandler {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  void OnDocumentStart(Mark) override {}
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}
};

// At a stray comma yaml-cpp finds empty documents without end, so they are counted before any is kept.
void refuse_endless_documents(const std::string& text) {
  constexpr int most_documents = 16;
  std::istringstream input(text);
  YAML::Parser parser(input);
  Ignorer ignorer;
  for (int documents = 0; documents < most_documents; ++documents) {
    if (!parser.HandleNextDocument(ignorer)) return;
  }
  throw YAML::Exception(YAML::Mark(), "a comma or bracket stands outside any list or map");
}

}  // namespace

class Node::Builder {
 public:
  explicit Builder(std::shared_ptr<const Document> document) : document_(std::move(document)) {}

  std::string hide_variables(std::string_view text) {
    static const RE2 variable(R"(\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)(:-[^}\n]*)?\})");
    std::string hidden;
    std::array<re2::StringPiece, 4> parts;
    while (variable.Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, parts.data(), parts.size())) {
      const auto start = static_cast<std::size_t>(parts[0].data() - text.data());
      hidden += fmt::format("{}{}{}{}", text.substr(0, start), bracket, variables_.size(), bracket);
      variables_.push_back({std::string(parts[0]), !parts[1].empty(), std::string(parts[2]), std::string(parts[3])});
      text.remove_prefix(start + parts[0].size());
    }
    return hidden.append(text);
  }

  Node build(const YAML::Node& yaml, std::string name, int line, int depth) {
    if (++nodes_ > most_nodes || depth > most_depth || bytes_ > most_text_bytes) throw TooLarge{};
    Node node;
    node.document_ = document_;
    node.name_ = std::move(name);
    node.line_ = line;
    if (yaml.IsScalar()) {
      node.kind_ = Kind::scalar;
      expand(yaml.Scalar(), node);
    } else if (yaml.IsSequence()) {
      node.kind_ = Kind::list;
      for (const YAML::Node& item : yaml) {
        node.children_.push_back(build(item, node.name_, item.IsNull() ? line : item.Mark().line + 1, depth + 1));
      }
    } else if (yaml.IsMap()) {
      node.kind_ = Kind::map;
      build_entries(yaml, node, depth);
    }
    return node;
  }

 private:
  struct Variable {
    std::string spelling;
    bool escaped;
    std::string name;
    std::string fallback;  // with its `:-`
  };

  void build_entries(const YAML::Node& yaml, Node& node, int depth) {
    std::unordered_set<std::string> seen;
    std::vector<Node> merges;
    for (const auto& entry : yaml) {
      const int line = entry.first.Mark().line + 1;
      Node child = build(entry.second, build(entry.first, "a name", line, depth + 1).spelling_, line, depth + 1);
      std::string folded = http::lower(child.name_);
      std::ranges::replace(folded, '-', '_');
      if (child.name_ == "<<") {
        merges.push_back(std::move(child));
      } else if (seen.insert(folded).second) {
        node.children_.push_back(std::move(child));
      } else {
        child.fail(fmt::format("{} is set twice here; keep one", quoted_if_harmless(child.name_)));
      }
    }
    for (const Node& merge : merges) {
      for (const Node& defaults : merge.items()) node.inherit(defaults);
    }
  }

  void expand(std::string_view text, Node& node) {
    for (std::size_t at = 0; (at = text.find(bracket)) != std::string_view::npos;) {
      const std::size_t end = text.find(bracket, at + bracket.size());
      const auto index = http::parse_number(text.substr(at + bracket.size(), end - at - bracket.size()));
      if (end == std::string_view::npos || !index || *index >= static_cast<double>(variables_.size())) break;
      const Variable& variable = variables_[static_cast<std::size_t>(*index)];
      node.spelling_.append(text.substr(0, at)).append(variable.spelling);
      node.text_.append(text.substr(0, at)).append(value_of(variable, node));
      text.remove_prefix(end + bracket.size());
    }
    node.spelling_.append(text);
    node.text_.append(text);
    bytes_ += node.text_.size();
  }

  std::string value_of(const Variable& variable, Node& node) const {
    if (variable.escaped) return variable.spelling.substr(1);
    const auto value = document_->source->environment(variable.name);
    if (!variable.fallback.empty() && value.value_or("").empty()) return variable.fallback.substr(2);
    if (value) return *value;
    node.fail(
        fmt::format("the variable {0} is not set; export it, or give a default as ${{{0}:-value}}", variable.name));
    node.broken_ = true;
    return {};
  }

  std::shared_ptr<const Document> document_;
  std::vector<Variable> variables_;
  std::size_t nodes_ = 0;
  std::size_t bytes_ = 0;
};

Node Node::parse(const std::string& text, Document origin) {
  auto document = std::make_shared<const Document>(std::move(origin));
  Builder builder(document);
  Node broken;
  broken.document_ = std::move(document);
  broken.line_ = 1;
  try {
    // yaml-cpp builds its whole tree before anything can be counted, at hundreds of bytes a value.
    const auto separates = [](char c) { return c == ',' || c == '\n'; };
    if (std::cmp_greater(std::ranges::count_if(text, separates), most_nodes)) throw TooLarge{};
    const std::string hidden = builder.hide_variables(text);
    refuse_endless_documents(hidden);
    std::vector<YAML::Node> all = YAML::LoadAll(hidden);
    std::erase_if(all, [](const YAML::Node& each) { return each.IsNull(); });
    if (all.size() == 1) return builder.build(all.front(), "the file", 1, 0);
    if (!all.empty()) broken.line_ = all[1].Mark().line + 1;
    broken.fail(all.empty() ? "the file is empty; it needs at least `upstreams`"
                            : "a second YAML document starts here; remove the `---` above");
  } catch (const YAML::Exception& error) {
    broken.line_ = error.mark.line + 1;
    const std::string_view cause =
        text.find("\xC2\xA0") != std::string::npos ? "it holds a no-break space; retype the spaces"
        : text.find("```") != std::string::npos    ? "remove the ``` lines"
                                                : "check the indentation, brackets and quotes, and indent with spaces";
    // What follows a colon in yaml-cpp's messages is text from the file.
    broken.fail(fmt::format("this is not valid YAML ({}); {}", error.msg.substr(0, error.msg.find(':')), cause));
  } catch (const TooLarge&) {
    broken.fail("with its aliases expanded the file passes 500,000 values, 64 MB or 32 levels; use fewer aliases");
  }
  broken.broken_ = true;
  return broken;
}

}  // namespace penstock::config
