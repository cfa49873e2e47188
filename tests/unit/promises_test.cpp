// Seeded runs of random limits, calls, answers, departures, reloads and crashes. Whatever happens, a stated limit is
// never exceeded and no call waits past its patience.
#include <fmt/format.h>

#include "desk.h"
#include "simulation.h"

namespace penstock::simulation {
namespace {

using pacing::Call;
using pacing::Limit;
using pacing::Verdict;
using State = Call::State;

class Trial {
 public:
  explicit Trial(int seed) : random_(seed), scale_(pick({0.05, 1.0, 60.0, 3600.0})) {
    std::string limits;
    for (int count = pick({1, 2, 3}); count > 0; --count) limits += random_limit() + ", ";
    policy_ = fixtures::policy(fmt::format("keys: [{}], limits: [{}]",
                                           pick({"a", "a, b",
                                                 "{value: a, account: x}, "
                                                 "{value: b, account: x}, c"}),
                                           limits));
    policy_.durable = true;
    boot(false);
  }

  // Returns how many calls were sent.
  int run() {
    for (int count = 0; count < 400; ++count) at(between(random_, 0, 20 * scale_), [this] { arrive(); });
    at(between(random_, 0, 20 * scale_), [this] { scheduler_->configure(now_, policy_); });
    at(between(random_, 0, 20 * scale_), [this] { crash(); });
    while (!events_.empty() || scheduler_->next_poll() != pacing::never) {
      if (events_.empty() || scheduler_->next_poll() < events_.begin()->first) {
        scheduler_->poll(now_ = std::max(now_, scheduler_->next_poll()));
      } else {
        auto event = events_.extract(events_.begin());
        now_ = event.key();
        event.mapped()();
      }
      follow_up();
    }
    EXPECT_EQ(std::ranges::count(jobs_, true, &Ticket::over), std::ssize(jobs_));
    EXPECT_EQ(scheduler_->report(now_).in_flight, 0);
    return sent_;
  }

 private:
  struct Ticket : Call {
    Seconds deadline = 0;
    double tokens = 0;
    bool over = false;
    std::vector<double*> slots;
  };

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return *(choices.begin() + random_() % choices.size());
  }

  void at(Seconds when, std::function<void()> action) { events_.emplace(when, std::move(action)); }
  void later(Ticket& call, Seconds most, const std::function<void()>& action) {
    at(now_ + between(random_, 0, most), [&call, action] { call.over ? void() : action(); });
  }

  std::string random_limit() {
    const auto size = 1 + random_() % 12;
    const auto per = fmt::format("{}s", scale_ * pick({1, 3}));
    return fmt::format("{{{}, scope: {}{}}}",
                       pick({fmt::format("requests: {}, per: {}", size, per),
                             fmt::format("requests: {}, per: {}, burst: {}", size, per, 5 + size),
                             fmt::format("tokens: {}, per: {}", 100 * size, per),
                             fmt::format("tokens: {}, per: {}, burst: {}", 100 * size, per, 300 * size),
                             fmt::format("requests: {}, per: day", 20 * size), fmt::format("concurrent: {}", size)}),
                       pick({"key", "account", "upstream"}), pick({"", "", ", by: model", ", match: {method: POST}"}));
  }

  void boot(bool crashed) {
    scheduler_ = std::make_unique<pacing::Scheduler>();
    scheduler_->configure(now_, policy_);
    std::vector<pacing::Record> records;
    for (const auto& [id, record] : disk_) records.push_back(record);
    scheduler_->journal().restore(now_, records, crashed);
  }

  void crash() {
    for (Ticket& call : jobs_) {
      leave_provider(call);
      call.holds.clear();
      call.over = true;
    }
    saving_ = false;
    ++boots_;
    boot(true);
  }

  void follow_up() {
    while (!scheduler_->decided.empty()) {
      for (Call* call : std::exchange(scheduler_->decided, {})) proceed(static_cast<Ticket&>(*call));
    }
    if (saving_ || !scheduler_->journal().has_news()) return;
    saving_ = true;
    at(now_ + 0.002, [this, boot = boots_, records = scheduler_->journal().collect(now_, false)] {
      if (boot != boots_) return;
      for (const pacing::Record& record : records) disk_[record.id] = record;
      saving_ = false;
      scheduler_->saved(now_, true);
    });
  }

  void arrive() {
    Ticket& call = jobs_.emplace_back();
    call.tokens = pick({10, 50, 250});
    call.request = {.method = pick({"GET", "POST"}),
                    .model = pick({"small", "large"}),
                    .cost = {call.tokens, call.tokens},
                    .priority = static_cast<pacing::Priority>(random_() % 3),
                    .client = random_() % 3,
                    .patience = scale_ * pick({0, 1, 5, 50})};
    call.tokens /= pick({1, 2});
    call.deadline = now_ + call.request.patience;
    if (random_() % 8 == 0) later(call, scale_, [this, &call] { end(call); });
    scheduler_->submit(now_, call);
    if (call.state == State::granted || call.state == State::refused) proceed(call);
  }

  void proceed(Ticket& call) {
    constexpr Seconds two_saves = 0.0041;
    EXPECT_LE(now_, call.deadline + two_saves);
    if (call.state == State::refused) return end(call);
    later(call, pick({0.0, scale_}), [this, &call] {
      scheduler_->written(now_, call);
      count(call);
      later(call, scale_, [this, &call] {
        const Verdict verdict = pick({Verdict::ok, Verdict::ok, Verdict::ok, Verdict::ok, Verdict::client_error,
                                      Verdict::ok, Verdict::overloaded, Verdict::throttled});
        scheduler_->answered(now_, call, {.verdict = verdict, .wait = scale_ / 10});
        end(call, pacing::Usage{call.tokens, 0});
      });
    });
  }

  // The provider's own books.
  void count(Ticket& call) {
    ++sent_;
    for (std::size_t index = 0; index < policy_.limits.size(); ++index) {
      const Limit& limit = policy_.limits[index];
      if (!limit.match.empty() && call.request.method != "POST") continue;
      const std::uint64_t owner =
          std::array{call.key->account, call.key->id, std::uint64_t{}}[static_cast<int>(limit.scope)];
      const auto name = fmt::format("{} {} {}", index, owner, limit.by == pacing::By::model ? call.request.model : "");
      if (limit.kind == Limit::Kind::concurrency) {
        EXPECT_LE(++*call.slots.emplace_back(&running_[name]), limit.amount) << limit.label;
        continue;
      }
      double& used = limit.kind == Limit::Kind::bucket ? drain(name, limit) : recount(name, limit);
      const double amount = limit.unit == pacing::Unit::tokens ? call.tokens : 1;
      spends_[name].push_back({now_, amount});
      EXPECT_LE(used += amount, (limit.kind == Limit::Kind::bucket ? limit.burst : limit.amount) + 1e-4) << limit.label;
    }
  }

  double& drain(const std::string& name, const Limit& limit) {
    const Seconds since = spends_[name].empty() ? 0 : now_ - spends_[name].back().at;
    return running_[name] = std::max(0.0, running_[name] - since * limit.amount / limit.per);
  }

  double& recount(const std::string& name, const Limit& limit) {
    const Seconds from = limit.period_end ? limit.period_end(now_) - limit.per : now_ - limit.per;
    double& used = running_[name] = 0;
    for (const pacing::Spend& spend : spends_[name]) used += spend.at > from ? spend.amount : 0;
    return used;
  }

  static void leave_provider(Ticket& call) {
    for (double* slots : std::exchange(call.slots, {})) --*slots;
  }

  void end(Ticket& call, std::optional<pacing::Usage> usage = {}) {
    leave_provider(call);
    call.over = true;
    scheduler_->finish(now_, call, usage);
  }

  Random random_;
  Seconds scale_;
  pacing::Policy policy_;
  std::deque<Ticket> jobs_;
  std::unique_ptr<pacing::Scheduler> scheduler_;
  std::multimap<Seconds, std::function<void()>> events_;
  std::map<std::uint64_t, pacing::Record> disk_;
  std::map<std::string, double> running_;
  std::map<std::string, std::vector<pacing::Spend>> spends_;
  Seconds now_ = 0;
  bool saving_ = false;
  int boots_ = 0;
  int sent_ = 0;
};

TEST(Promises, NoLimitIsExceededAndNoWaitIsOverrun) {
  constexpr int seeds = 600;
  int sent = 0;
  for (int seed = 1; seed <= seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    sent += Trial(seed).run();
  }
  EXPECT_GT(sent, 100 * seeds);
}

}  // namespace
}  // namespace penstock::simulation
