#include "providers/calendar.h"

#include <cctz/time_zone.h>

#include <algorithm>
#include <cmath>

namespace penstock::providers {
namespace {

cctz::civil_day day_of(double instant, const cctz::time_zone& zone) {
  const cctz::seconds since_epoch(static_cast<std::int64_t>(std::floor(instant)));
  return cctz::civil_day(cctz::convert(cctz::time_point<cctz::seconds>(since_epoch), zone));
}

// Where daylight saving skips midnight, this is the moment of the change.
double start_of(cctz::civil_day day, const cctz::time_zone& zone) {
  return static_cast<double>(cctz::convert(day, zone).time_since_epoch().count());
}

bool load(const std::string& name, cctz::time_zone& zone) {
  return !name.starts_with('/') && cctz::load_time_zone(name == "utc" ? "UTC" : name, &zone);
}

}  // namespace

PeriodEnd days_in(const std::string& time_zone) {
  cctz::time_zone zone;
  if (!load(time_zone, zone)) return {};
  return [zone](double instant) {
    cctz::civil_day day = day_of(instant, zone) + 1;
    while (start_of(day, zone) <= instant) ++day;  // a clock set back over midnight
    return start_of(day, zone);
  };
}

PeriodEnd months_in(const std::string& time_zone, int reset_day) {
  cctz::time_zone zone;
  if (!load(time_zone, zone)) return {};
  return [zone, reset_day](double instant) {
    for (cctz::civil_month month(day_of(instant, zone));; ++month) {
      const cctz::civil_day day = std::min(cctz::civil_day(month) + (reset_day - 1), cctz::civil_day(month + 1) - 1);
      if (start_of(day, zone) > instant) return start_of(day, zone);
    }
  };
}

}  // namespace penstock::providers
