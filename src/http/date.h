#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace penstock::http {

// Instants here are seconds since the Unix epoch.

// Any of HTTP's three date forms.
std::optional<double> parse_date(std::string_view text);
// RFC 3339, or `2026-09-01 at 00:00 UTC`.
std::optional<double> parse_timestamp(std::string_view text);

std::string format_date(double instant);
std::string format_timestamp(double instant, int decimals = 0);

}  // namespace penstock::http
