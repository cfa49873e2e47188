#include "cli/demo_api.h"

#include <fmt/format.h>

namespace penstock::cli {

DemoApi::DemoApi(net::Loop& loop)
    : loop_(loop), server_(loop, {"127.0.0.1", 0}, [this](const http::Head& request, bool /*is_local*/) {
        return answer(request);
      }) {}

admin::Reply DemoApi::answer(const http::Head& request) {
  constexpr net::Seconds working_time = 0.1;
  const std::string_view credential = request.get(http::Field::authorization);
  const auto* const key = std::ranges::find(keys, credential.substr(credential.find(' ') + 1));
  if (key == keys.end()) return {401, "No such key.\n"};

  net::Seconds& full_at = full_at_[static_cast<std::size_t>(key - keys.begin())];
  full_at = std::max(full_at, loop_.now());
  const bool admitted = (full_at - loop_.now()) * rate <= burst - 1;
  if (admitted) full_at += 1.0 / rate;
  ++(admitted ? served : refused);
  const net::Seconds reset = full_at - loop_.now();
  return {.status = admitted ? 200 : 429,
          .body = admitted ? "Done.\n" : "Slow down.\n",
          .fields = fmt::format("X-RateLimit-Limit: {}\r\nX-RateLimit-Remaining: {}\r\nX-RateLimit-Reset: {:.3f}\r\n",
                                burst, static_cast<int>(burst - reset * rate + 1e-6), reset),
          .delay = admitted ? working_time : 0};
}

}  // namespace penstock::cli
