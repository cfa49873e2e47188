#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::providers {

// The places in a JSON document to collect values from. Each is a dotted path such as `error.details.reason`,
// in which arrays are passed through, or `**.name` for a field at any depth. Several may share a tag.
class JsonQuery {
 public:
  void add(std::string_view path, int tag);
  bool empty() const { return nodes_.size() == 1 && anywhere_.empty(); }

 private:
  friend class JsonScan;
  static constexpr int nowhere = -1;

  struct Node {
    std::vector<std::pair<std::string, int>> children;
    std::vector<int> tags;
  };

  int child(int node, std::string_view name) const;

  std::vector<Node> nodes_{1};
  std::vector<std::pair<std::string, int>> anywhere_;
};

// Runs a query over a document as its bytes arrive, without building it.
class JsonScan {
 public:
  struct Value {
    int tag;
    std::string text;  // of a string, `true` or `false`; of a number too if it is whole
    std::optional<double> number;
  };

  static constexpr std::size_t most_depth = 512;
  static constexpr std::size_t most_values = 256;
  static constexpr std::size_t most_value_bytes = 8192;

  JsonScan();
  ~JsonScan();

  void start(const JsonQuery& query);
  // Ignores all that follows an error or the document's end.
  void feed(std::string_view bytes);

  const std::vector<Value>& values() const;
  const Value* first(int tag) const;
  // The characters of prose in the document. Encoded files count for little, as they do with providers.
  std::size_t prose() const;
  bool too_deep() const;
  bool finished() const;

 private:
  class Reader;
  struct Engine;
  std::unique_ptr<Engine> engine_;
};

// A JSON string, quotes included.
std::string json_quote(std::string_view text);

}  // namespace penstock::providers
