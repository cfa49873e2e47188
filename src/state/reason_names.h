#pragma once

#include <algorithm>

#include "pacing/types.h"

namespace penstock::state {

// Stored by name, so that the enumeration may change.
inline constexpr std::array<std::pair<pacing::Reason, std::string_view>, 4> reason_names{
    {{pacing::Reason::cooling, "cooling"},
     {pacing::Reason::spent, "spent"},
     {pacing::Reason::invalid, "invalid"},
     {pacing::Reason::disabled, "disabled"}}};

inline std::string_view stored_name(pacing::Reason reason) {
  const auto* const found = std::ranges::find(reason_names, reason, [](const auto& each) { return each.first; });
  return found == reason_names.end() ? "" : found->second;
}

inline pacing::Reason stored_reason(std::string_view name) {
  const auto* const found = std::ranges::find(reason_names, name, [](const auto& each) { return each.second; });
  return found == reason_names.end() ? pacing::Reason::none : found->first;
}

}  // namespace penstock::state
