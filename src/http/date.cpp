#include "http/date.h"

#include <cctz/time_zone.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <initializer_list>

namespace penstock::http {
namespace {

using Instant = cctz::time_point<std::chrono::milliseconds>;

// Parsing is slow, and an upstream repeats the same few stamps for a whole second.
std::optional<double> parse_any(std::initializer_list<const char*> formats, std::string_view text) {
  struct Known {
    std::string text;
    const char* format = nullptr;
    std::optional<double> instant;
  };
  thread_local std::array<Known, 16> recent;
  Known& known = recent[std::hash<std::string_view>()(text) % recent.size()];
  if (known.text == text && known.format == *formats.begin()) return known.instant;

  known = {std::string(text), *formats.begin(), {}};
  for (const char* format : formats) {
    if (cctz::time_point<cctz::seconds> whole; cctz::parse(format, known.text, cctz::utc_time_zone(), &whole)) {
      constexpr std::int64_t year_9999 = 253402300800;
      Instant precise;
      if (std::abs(whole.time_since_epoch().count()) > year_9999) break;
      cctz::parse(format, known.text, cctz::utc_time_zone(), &precise);
      known.instant = std::chrono::duration<double>(precise.time_since_epoch()).count();
      break;
    }
  }
  return known.instant;
}

std::string format_utc(const std::string& format, double instant) {
  const std::chrono::milliseconds since_epoch(std::llround(std::clamp(instant, 0.0, 2.5e11) * 1000));
  return cctz::format(format, Instant(since_epoch), cctz::utc_time_zone());
}

}  // namespace

std::optional<double> parse_date(std::string_view text) {
  return parse_any({"%a, %d %b %E4Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y"}, text);
}

std::optional<double> parse_timestamp(std::string_view text) {
  return parse_any({"%Y-%m-%dT%H:%M:%E*S%Ez", "%Y-%m-%d at %H:%M UTC"}, text);
}

std::string format_date(double instant) { return format_utc("%a, %d %b %Y %H:%M:%S GMT", instant); }

std::string format_timestamp(double instant, int decimals) {
  return format_utc("%Y-%m-%dT%H:%M:%E" + std::to_string(decimals) + "SZ", instant);
}

}  // namespace penstock::http
