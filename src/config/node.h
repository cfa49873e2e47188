#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/source.h"

namespace penstock::config {

// A value in a configuration. It knows where it was written, and reports what is wrong with it there.
// A reader that meets a wrong or missing value returns its fallback, so that one pass finds every error.
// No message repeats a value that could be a secret.
class Node {
 public:
  struct Document {
    Source* source;
    std::string name;
    std::filesystem::path directory;
  };
  enum class Kind : std::uint8_t { absent, scalar, list, map };
  using Names = std::span<const std::string_view>;

  // Parses YAML and expands `${NAME}` in its values.
  static Node parse(const std::string& text, Document origin);

  explicit operator bool() const { return kind_ != Kind::absent; }
  bool is_map() const { return kind_ == Kind::map; }
  bool is_list() const { return kind_ == Kind::list; }
  bool is_written() const { return document_ != nullptr; }  // perhaps with no value
  const std::string& name() const { return name_; }
  // As it was written, so with no variable's value in it.
  const std::string& spelling() const { return spelling_; }
  Source& source() const { return *document_->source; }
  const std::filesystem::path& directory() const { return document_->directory; }
  void fail(const std::string& message) const;

  // Maps. Names match in any case, with `-` for `_`.
  const Node& operator[](std::string_view name) const;
  const Node& require(std::string_view name, std::string_view example) const;
  const Node& allow(std::initializer_list<std::string_view> names) const { return allow(Names(names)); }
  const Node& allow(Names names) const;
  std::span<const Node> entries() const;
  void inherit(const Node& defaults);

  // A lone value counts as a list of one.
  std::span<const Node> items() const;

  std::string text(std::string_view fallback = {}) const;
  std::vector<std::string> texts() const;
  std::string secret() const;
  std::filesystem::path path() const;
  std::string file_contents() const;
  bool flag(bool fallback) const;
  double number(double fallback, double least, double most) const;
  double whole(double fallback, double least, double most) const;
  double duration(double fallback, double least = 1e-3) const;
  double share(double fallback) const;
  std::uint64_t bytes(std::uint64_t fallback) const;
  std::size_t choice(Names names, std::size_t fallback) const;
  template <typename Enum>
  Enum choice(std::initializer_list<std::string_view> names, Enum fallback) const {
    return static_cast<Enum>(choice(Names(names), static_cast<std::size_t>(fallback)));
  }

 private:
  class Builder;

  bool usable_scalar() const;

  Kind kind_ = Kind::absent;
  bool broken_ = false;  // its error has been reported
  int line_ = 0;
  std::string name_;
  std::string text_;
  std::string spelling_;
  std::vector<Node> children_;
  std::shared_ptr<const Document> document_;
};

bool same_name(std::string_view left, std::string_view right);
// A name in quotes if it is plainly a word, since a key pasted in the wrong place must not be printed.
std::string quoted_if_harmless(std::string_view name);

}  // namespace penstock::config
