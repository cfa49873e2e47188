#include "config/node.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

#include "http/text.h"

namespace penstock::config {
namespace {

constexpr double longest_duration = 366 * 86400;

std::size_t edit_distance(std::string_view left, std::string_view right) {
  std::vector<std::size_t> row(right.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : left) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced = diagonal + (http::to_lower(c) == right[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

std::string advice(std::string_view given, Node::Names names) {
  const auto distance = [&](std::string_view name) { return edit_distance(given.substr(0, 64), name); };
  const std::string_view nearest = *std::ranges::min_element(names, {}, distance);
  if (distance(nearest) <= std::max<std::size_t>(1, nearest.size() / 3 + 1))
    return fmt::format("did you mean `{}`?", nearest);
  return fmt::format("use one of: {}", fmt::join(names, ", "));
}

std::optional<double> to_number(std::string text) {
  std::erase(text, '_');
  double value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && stop == text.data() + text.size() && std::isfinite(value) ? std::optional(value)
                                                                                           : std::nullopt;
}

}  // namespace

bool same_name(std::string_view left, std::string_view right) {
  const auto fold = [](char c) { return c == '-' ? '_' : http::to_lower(c); };
  return std::ranges::equal(left, right, {}, fold, fold);
}

std::string quoted_if_harmless(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const bool wordlike = name.size() <= 20 && std::ranges::count_if(name, is_digit) <= 2 && http::is_field_value(name) &&
                        !name.starts_with("sk-");
  return wordlike ? fmt::format("`{}`", name) : "this name";
}

void Node::fail(const std::string& message) const {
  if (document_ && !broken_) document_->source->fail(document_->name, line_, message);
}

const Node& Node::operator[](std::string_view name) const {
  static const Node absent;
  const auto found = std::ranges::find_if(children_, [&](const Node& child) { return same_name(child.name_, name); });
  return is_map() && found != children_.end() ? *found : absent;
}

const Node& Node::require(std::string_view name, std::string_view example) const {
  const Node& child = (*this)[name];
  if (!child && is_map()) fail(fmt::format("`{0}` is missing; add `{0}: {1}`", name, example));
  return child;
}

const Node& Node::allow(Names names) const {
  if (*this && !is_map()) fail(fmt::format("`{}` must be a map with some of: {}", name_, fmt::join(names, ", ")));
  for (const Node& child : is_map() ? std::span(children_) : std::span<const Node>()) {
    if (std::ranges::any_of(names, [&](std::string_view name) { return same_name(name, child.name_); })) continue;
    document_->source->fail(
        child.document_->name, child.line_,
        child.name_.size() == 3 && to_number(child.name_)
            ? "a comma inside a number ends it; write 1000 or 1_000"
            : fmt::format("{} is not a setting here; {}", quoted_if_harmless(child.name_), advice(child.name_, names)));
  }
  return *this;
}

std::span<const Node> Node::entries() const {
  if (*this && !is_map()) fail(fmt::format("`{}` must be a map of `name: value` lines", name_));
  return is_map() ? std::span(children_) : std::span<const Node>();
}

void Node::inherit(const Node& defaults) {
  for (const Node& entry : defaults.entries()) {
    std::erase_if(children_, [&](const Node& own) { return !own && same_name(own.name_, entry.name_); });
    if (!(*this)[entry.name_]) children_.push_back(entry);
  }
}

std::span<const Node> Node::items() const { return is_list() ? std::span(children_) : std::span(this, *this ? 1 : 0); }

bool Node::usable_scalar() const {
  if (is_list() || is_map())
    fail(fmt::format("`{}` must be a single value; put it in quotes if it holds brackets or a colon", name_));
  return kind_ == Kind::scalar && !broken_;
}

std::string Node::text(std::string_view fallback) const {
  return std::string(usable_scalar() ? http::trim(text_) : fallback);
}

std::vector<std::string> Node::texts() const {
  std::vector<std::string> all;
  for (const Node& item : items()) all.push_back(item.text());
  return all;
}

std::string Node::secret() const {
  const Node& file = is_map() ? allow({"file"}).require("file", "PATH") : *this;
  const std::size_t errors = is_written() ? source().errors.size() : 0;
  std::string value = is_map() ? std::string(http::trim(file.file_contents())) : text();
  if (!is_written() || source().errors.size() != errors || (is_map() && !file)) return value;
  if (value.empty()) file.fail(fmt::format("`{}` is empty; give it a value, or remove it", name_));
  if (!http::is_field_value(value))
    file.fail(fmt::format("`{}` holds a line break or control character; it must be one line{}", name_,
                          name_ == "keys" ? ". For a file of several keys, use `keys_file`" : ""));
  return value;
}

std::filesystem::path Node::path() const {
  return usable_scalar() ? document_->directory / text() : std::filesystem::path();
}

std::string Node::file_contents() const {
  if (!usable_scalar()) return {};
  std::string why;
  const auto contents = source().read(path(), why);
  if (!contents)
    fail(fmt::format("cannot read {}: {}; a relative path starts at this file's folder",
                     spelling_.starts_with("sk-") ? "that file" : spelling_, why));
  return contents.value_or("");
}

bool Node::flag(bool fallback) const {
  if (!usable_scalar()) return fallback;
  if (http::list_has("true,yes,on", text())) return true;
  if (!http::list_has("false,no,off", text())) fail(fmt::format("`{}` must be true or false", name_));
  return false;
}

double Node::number(double fallback, double least, double most) const {
  if (!usable_scalar()) return fallback;
  const auto value = to_number(text());
  if (value >= least && value <= most) return *value;
  fail(fmt::format("`{}` must be a number from {:.15g} to {:.15g}, in digits with no commas", name_, least, most));
  return fallback;
}

double Node::whole(double fallback, double least, double most) const {
  const double value = number(fallback, least, most);
  // 1.000 is a thousand in much of the world.
  if (value != std::floor(value) || text_.ends_with(".000"))
    fail(fmt::format("`{}` must be a whole number, with no point", name_));
  return value;
}

double Node::duration(double fallback, double least) const {
  if (!usable_scalar()) return fallback;
  const auto value = http::parse_duration(text());
  if (value >= least && value <= longest_duration) return *value;
  fail(value ? fmt::format("`{}` must be from {} to 366d", name_, http::format_duration(least))
             : fmt::format("`{}` must be a duration with a unit, such as 250ms, 30s, 5m or 2h", name_));
  return fallback;
}

double Node::share(double fallback) const {
  if (!usable_scalar()) return fallback;
  const std::string given = text();
  const bool percent = given.ends_with('%');
  const auto value =
      to_number(std::string(http::trim(std::string_view(given).substr(0, given.size() - (percent ? 1 : 0)))));
  if (value >= 0 && value < (percent ? 100 : 1)) return percent ? *value / 100 : *value;
  fail(fmt::format("`{}` must be a share under 100%, such as 20% or 0.2", name_));
  return fallback;
}

std::uint64_t Node::bytes(std::uint64_t fallback) const {
  if (!usable_scalar()) return fallback;
  constexpr std::array<std::string_view, 5> units{"b,bytes", "k,kb,kib", "m,mb,mib", "g,gb,gib", "t,tb,tib"};
  const std::string given = text();
  const std::size_t digits = std::min(given.size(), given.find_first_not_of("0123456789._"));
  const std::string_view name = http::trim(std::string_view(given).substr(digits));
  const auto* const unit =
      std::ranges::find_if(units, [&](std::string_view names) { return name.empty() || http::list_has(names, name); });
  const auto count = to_number(given.substr(0, digits));
  const double size =
      count && unit != units.end() ? std::ldexp(*count, 10 * static_cast<int>(unit - units.begin())) : -1;
  if (size >= 0 && size < 1e18) return static_cast<std::uint64_t>(size);
  fail(fmt::format("`{}` must be a size, such as 512KB, 10MB or 1GB", name_));
  return fallback;
}

std::size_t Node::choice(Names names, std::size_t fallback) const {
  if (!usable_scalar()) return fallback;
  const auto found = std::ranges::find_if(names, [&](std::string_view name) { return same_name(name, text()); });
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  fail(fmt::format("`{}` cannot be {}; {}", name_,
                   spelling_ == text_ && quoted_if_harmless(text_)[0] == '`' ? quoted_if_harmless(text_) : "that",
                   advice(text(), names)));
  return fallback;
}

}  // namespace penstock::config
