#include "providers/describe.h"

#include <algorithm>
#include <cmath>

namespace penstock::providers {
namespace {

constexpr double characters_per_token = 4;
constexpr double most_tokens = 1e12;

}  // namespace

void Description::clear() {
  model.clear();
  resource.clear();
  cost = {};
  references.clear();
}

void describe_model(const Dialect& dialect, std::string_view path, Description& out) {
  if (!dialect.model_in_path.empty())
    out.model = dialect.model_in_path.extract(path).value_or("").substr(0, Description::longest_name);
}

void describe_resource(const Dialect& dialect, std::string_view method, std::string_view path, Description& out) {
  for (const NamedPath& resource : dialect.resources) {
    const bool literal = resource.name.find('\\') == std::string::npos;
    if (literal && !resource.path.matches(path)) continue;
    if (const auto name = literal ? resource.name : resource.path.extract(path, resource.name)) {
      out.resource.assign(resource.by_method ? method.substr(0, 16) : "").append(resource.by_method ? " " : "");
      out.resource.append(*name, 0, Description::longest_name);
      return;
    }
  }
}

void describe_body(const Dialect& dialect, const JsonScan& scan, Description& out) {
  double max_output = 0;
  const bool model_known = !out.model.empty();
  for (const JsonScan::Value& value : scan.values()) {
    if (value.tag == Dialect::model && !model_known) out.model.assign(value.text, 0, Description::longest_name);
    if (value.tag == Dialect::max_output) max_output = std::clamp(value.number.value_or(0), max_output, most_tokens);
    if (value.tag == Dialect::reference) out.references.emplace_back(bare_id(value.text));
  }
  const double prompt = std::ceil(static_cast<double>(scan.prose()) / characters_per_token);
  const auto combine = [&](double input) {
    if (dialect.estimate == Dialect::Estimate::prompt) return input;
    return std::ceil(dialect.estimate == Dialect::Estimate::sum ? input + max_output : std::max(input, max_output));
  };
  // Hardly any text runs to eight characters a token.
  out.cost = {combine(prompt), combine(prompt / 2)};
}

std::string_view bare_id(std::string_view reference) { return reference.substr(reference.rfind('/') + 1); }

}  // namespace penstock::providers
