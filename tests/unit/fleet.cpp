#include "fleet.h"

#include <fmt/format.h>
#include <hiredis/hiredis.h>
#include <spawn.h>
#include <sys/wait.h>

#include <boost/algorithm/string/replace.hpp>
#include <csignal>
#include <thread>

#include "desk.h"
#include "state/store_format.h"

namespace penstock::simulation {
namespace {

using pacing::Call;
using Fault = Fleet::Fault;

class Redis {
 public:
  Redis() {
    const std::string socket = folder_ / "socket";
    std::vector<std::string> words{"redis-server", "--port", "0",         "--unixsocket", socket,
                                   "--save",       "",       "--logfile", folder_ / "log"};
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    if (::posix_spawnp(&process_, arguments[0], nullptr, nullptr, arguments.data(), environ) != 0) {
      throw std::runtime_error("redis-server is not installed");
    }
    do {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      context_.reset(redisConnectUnix(socket.c_str()));
    } while (context_->err != 0);
    hash_ = *command(
        {"SCRIPT", "LOAD",
         boost::replace_first_copy(std::string(state::StoreFormat::script()), "redis.call('TIME')", "{ARGV[2], 0}")});
  }
  Redis(const Redis&) = delete;
  Redis& operator=(const Redis&) = delete;
  ~Redis() {
    ::kill(process_, SIGKILL);
    ::waitpid(process_, nullptr, 0);
  }

  std::optional<std::string> command(const std::vector<std::string>& words) {
    std::vector<const char*> starts;
    starts.reserve(words.size());
    for (const std::string& word : words) starts.push_back(word.c_str());
    const std::unique_ptr<void, void (*)(void*)> owner(
        redisCommandArgv(context_.get(), static_cast<int>(starts.size()), starts.data(), nullptr), freeReplyObject);
    const auto& reply = *static_cast<redisReply*>(owner.get());
    if (reply.type != REDIS_REPLY_ERROR) return reply.str;
    EXPECT_THAT(reply.str, testing::StartsWith("FORGOTTEN"));
    return std::nullopt;
  }

  std::optional<std::string> run(std::vector<std::string> keys, const std::string& statement, Seconds now) {
    keys.insert(keys.begin(), {"EVALSHA", hash_, std::to_string(keys.size())});
    keys.insert(keys.end(), {statement, fmt::format("{:.6f}", now + 1.8e9)});
    return command(keys);
  }

  double script_seconds() {
    const std::string stats = *command({"INFO", "commandstats"});
    return std::stod(stats.substr(stats.find("usec=", stats.find("cmdstat_evalsha")) + 5)) / 1e6;
  }

 private:
  fixtures::Folder folder_;
  pid_t process_ = 0;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_{nullptr, redisFree};
  std::string hash_;
};

class Run {
 public:
  Run(Fleet fleet, int seed) : fleet_(std::move(fleet)), random_(seed) {
    pacing::Policy policy = fixtures::policy(
        fmt::format("keys: '{}', limits: [{}]", std::string_view("a,b,c").substr(0, 2 * fleet_.keys), fleet_.limits));
    providers_.resize(fleet_.keys, fleet_.provider);
    policy.shared = fleet_.replicas > 1;
    for (std::size_t index = 0; index < fleet_.replicas; ++index) {
      Replica& replica = replicas_.emplace_back(index);
      replica.scheduler.configure(0, policy);
      replica.scheduler.ledger().seed(static_cast<std::uint32_t>(random_()));
      if (policy.shared) at(between(random_, 0, 0.25), replica, [] {});
    }
    const std::size_t busy = (fleet_.replicas + 9) / 10;
    for (std::size_t index = 0; index < fleet_.clients; ++index) {
      const bool is_usual = index % 5 != 0 || busy == fleet_.replicas;
      Client& client = clients_.emplace_back();
      client.replica = &replicas_[is_usual ? random_() % busy : busy + index / 5 % (fleet_.replicas - busy)];
      at(start + between(random_, 0, 0.01), *client.replica, [this, &client] { submit(client); });
    }
    if (fleet_.fault == Fault::store_emptied)
      events_.emplace(start + fleet_.fault_from, [this] { redis_.command({"FLUSHALL"}); });
  }

  FleetScore play() {
    while (!events_.empty() && events_.begin()->first < start + fleet_.duration) {
      auto event = events_.extract(events_.begin());
      now_ = event.key();
      event.mapped()();
    }
    score_.replicas_that_served = static_cast<double>(std::ranges::count(replicas_, true, &Replica::has_served));
    if (score_.statements > 0) score_.store_cpu_seconds = redis_.script_seconds();
    return score_;
  }

 private:
  static constexpr Seconds start = 0.5;

  struct Replica {
    explicit Replica(std::size_t its_index) : index(its_index), format("api", std::to_string(index), 10, false) {}
    std::size_t index;
    pacing::Scheduler scheduler;
    state::StoreFormat format;
    Seconds alarm = pacing::never;
    bool has_served = false;
  };
  struct Client : Call {
    Replica* replica = nullptr;
  };

  bool in_fault() const { return now_ >= start + fleet_.fault_from && now_ < start + fleet_.fault_until; }
  bool reaches_store(const Replica& replica) const {
    return !in_fault() ||
           !(fleet_.fault == Fault::store_away || (fleet_.fault == Fault::replica_cut_off && replica.index == 0));
  }

  void at(Seconds when, Replica& replica, const std::function<void()>& action) {
    events_.emplace(when, [this, &replica, action] {
      if (fleet_.fault == Fault::replica_killed && replica.index == 0 && now_ >= start + fleet_.fault_from) return;
      action();
      follow_up(replica);
    });
  }

  void follow_up(Replica& replica) {
    pacing::Scheduler& scheduler = replica.scheduler;
    while (!scheduler.decided.empty()) {
      for (Call* call : std::exchange(scheduler.decided, {})) proceed(static_cast<Client&>(*call));
    }
    const bool is_shared = fleet_.replicas > 1;
    if (is_shared && scheduler.next_sync() <= now_) sync(replica);
    const Seconds next = std::min(scheduler.next_poll(), is_shared ? scheduler.next_sync() : pacing::never);
    if (next >= replica.alarm) return;
    replica.alarm = next;
    at(std::max(now_, next) + 1e-4, replica, [this, &replica, next] {
      if (replica.alarm == next) replica.alarm = pacing::never;
      replica.scheduler.poll(now_);
    });
  }

  void sync(Replica& replica) {
    const std::string statement = replica.format.write(replica.scheduler.statement(now_, false), {});
    if (!reaches_store(replica)) {
      return at(now_ + pacing::Ledger::timeout, replica, [this, &replica] { replica.scheduler.heard(now_, nullptr); });
    }
    at(now_ + between(random_, 2e-4, 1e-3), replica, [this, &replica, statement] {
      ++score_.statements;
      at(now_ + between(random_, 2e-4, 1e-3), replica,
         [this, &replica, reply = redis_.run(replica.format.keys(), statement, now_)] {
           const state::StoreNews news = reply ? replica.format.read(*reply) : state::StoreNews();
           replica.scheduler.heard(now_, reply ? &news : nullptr);
         });
    });
  }

  void submit(Client& client) {
    client.request = {.cost = {400, 400}, .patience = 1e5};
    client.replica->scheduler.submit(now_, client);
    if (client.state != Call::State::waiting) proceed(client);
  }

  void proceed(Client& client) {
    if (client.state == Call::State::refused) return;
    client.replica->scheduler.written(now_, client);
    at(now_ + between(random_, 0.001, 0.011), *client.replica, [this, &client] { arrive(client); });
  }

  void arrive(Client& client) {
    const Job job{fleet_.latency * between(random_, 0.6, 1.4), 0, 200};
    Enforcer& provider = providers_[client.key->index];
    const bool served = provider.wait(now_, job) == 0;
    if (served) provider.take(now_, job);
    pacing::Feedback feedback{served ? pacing::Verdict::ok : pacing::Verdict::throttled};
    if (fleet_.signals == Signals::duration) {
      feedback.readings = {
          {1, provider.unit, std::floor(provider.remaining(now_)), provider.size, provider.reset(now_), false, 1e-3}};
    }
    ++(served ? score_.served : score_.refused);
    if (served && in_fault()) ++score_.served_in_fault;
    if (served && now_ > start + 0.75 * fleet_.duration) ++score_.served_at_the_end;
    client.replica->has_served = client.replica->has_served || served;
    at(now_ + (served ? job.latency : 0) + 3e-4, *client.replica, [this, &client, feedback] {
      client.replica->scheduler.answered(now_, client, feedback);
      client.replica->scheduler.finish(now_, client, pacing::Usage{200, 0});
      at(now_ + 5e-4, *client.replica, [this, &client] { submit(client); });
    });
  }

  Fleet fleet_;
  Random random_;
  Redis redis_;
  std::vector<Enforcer> providers_;
  std::deque<Client> clients_;
  std::deque<Replica> replicas_;
  std::multimap<Seconds, std::function<void()>> events_;
  Seconds now_ = 0;
  FleetScore score_;
};

}  // namespace

FleetScore play(const Fleet& fleet, int seed) { return Run(fleet, seed).play(); }

}  // namespace penstock::simulation
