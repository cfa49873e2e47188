#include "providers/describe.h"

namespace penstock::providers {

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

std::string_view bare_id(std::string_view reference) { return reference.substr(reference.rfind('/') + 1); }

}  // namespace penstock::providers
