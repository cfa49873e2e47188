#pragma once

#include "providers/dialect.h"

namespace penstock::providers {

// The provider's idea of the present: ours, unless its Date shows that the two clocks disagree.
double provider_time(const http::Head& head, double wall);

// Adds what the headers say about each allowance. Malformed fields are ignored.
void read_meters(const Dialect& dialect, const http::Head& head, double wall, std::vector<pacing::Reading>& out);

}  // namespace penstock::providers
