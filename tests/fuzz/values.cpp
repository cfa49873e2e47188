// Durations, dates, resets and error bodies: whatever a provider says, the scheduler gets sane numbers and stays sane.
#include <cmath>

#include "fuzz.h"
#include "http/date.h"
#include "http/parser.h"
#include "pacing/scheduler.h"
#include "providers/judge.h"

namespace penstock::fuzz {

void run(std::string_view input) {
  const providers::Dialect& dialect = preset(input[0])->dialect;
  input.remove_prefix(1);
  for (const auto value : {http::parse_duration(input), http::parse_date(input), http::parse_timestamp(input)}) {
    require(std::isfinite(value.value_or(0)));
  }
  pacing::Scheduler scheduler;
  scheduler.configure(0, {.keys = {{"a", "a", "a"}, {"b", "b", "b"}}});
  http::Head head;
  http::Parser parser;
  providers::Judgement judgement;
  for (int second = 0; parser.start(http::Parser::Kind::response_to_head, head), parser.read_head(input); ++second) {
    const double now = second;
    providers::judge(dialect, head, "/graphql", input, 1.8e9 + now, judgement);
    require(judgement.wait.value_or(0) >= 0 && std::isfinite(judgement.wait.value_or(0)));
    pacing::Call call{{.cost = {10, 5}}};
    scheduler.submit(now, call);
    require(call.state == pacing::Call::State::granted || call.retry_after >= 0);
    scheduler.answered(now, call, judgement);
    scheduler.finish(now, call);
    scheduler.report(now);
  }
}

}  // namespace penstock::fuzz
