#pragma once

#include <functional>
#include <string>

namespace penstock::providers {

// Takes an instant and returns the end of the period that holds it, both in seconds since the Unix epoch.
using PeriodEnd = std::function<double(double)>;

// Each is empty if there is no such time zone.
PeriodEnd days_in(const std::string& time_zone);
// A month that has no `reset_day` resets on its last.
PeriodEnd months_in(const std::string& time_zone, int reset_day);

}  // namespace penstock::providers
