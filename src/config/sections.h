#pragma once

#include "config/node.h"
#include "config/settings.h"

// The readers of a configuration's parts.
namespace penstock::config {

Address read_address(const Node& node, Address fallback);
std::string read_certificates(const Node& node);
Identity read_identity(const Node& node);
std::optional<http::Url> read_url(const Node& node);
Fields read_fields(const Node& node);
// A name that is safe in a path, a header, a label and a log line.
void check_name(const Node& where, const std::string& name);

std::vector<pacing::Limit> read_limits(const Node& node);
// From the `per`, `timezone` and `reset_day` of a map. Empty unless `per` is `day` or `month`.
providers::PeriodEnd read_calendar(const Node& node);
std::vector<Key> read_keys(const Node& upstream);
providers::Dialect read_dialect(const Node& upstream);
// Nothing if `state` names a file.
std::optional<Store> read_store(const Node& node);
Upstream read_upstream(const Node& node);

// A built-in preset, parsed.
Node read_preset(std::string_view name, Source& source);
std::vector<std::string_view> provider_names();

}  // namespace penstock::config
