#pragma once

#include "providers/dialect.h"

namespace penstock::providers {

// What a request asks of the provider.
struct Description {
  static constexpr std::size_t longest_name = 256;

  std::string model;
  std::string resource;
  pacing::Cost cost;
  std::vector<std::string> references;  // ids of things that an earlier call may have made

  void clear();
};

void describe_model(const Dialect& dialect, std::string_view path, Description& out);
void describe_resource(const Dialect& dialect, std::string_view method, std::string_view path, Description& out);

// `files/abc` and `https://host/v1/files/abc` name the same thing as `abc`.
std::string_view bare_id(std::string_view reference);

}  // namespace penstock::providers
