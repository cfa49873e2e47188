#include "proxy/routes.h"

#include <fmt/format.h>

#include <random>

namespace penstock::proxy {
namespace {

std::uint64_t random_number() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

}  // namespace

const Route* Routes::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(
      all, name, {}, [](const Route& route) { return std::string_view(route.settings->name); });
  return found != all.end() && found->settings->name == name ? &*found : nullptr;
}

std::uint64_t token_hash(std::string_view token) {
  static const std::uint64_t seed = random_number();
  return pacing::mix(seed, pacing::hash_of(token));
}

const std::string& via_name() {
  static const std::string name = fmt::format("penstock-{:06x}", random_number() >> 40);
  return name;
}

}  // namespace penstock::proxy
