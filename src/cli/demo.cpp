#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <deque>
#include <random>

#include "cli/commands.h"
#include "cli/demo_api.h"
#include "cli/fetch.h"
#include "cli/service.h"
#include "providers/json_scan.h"

namespace penstock::cli {
namespace {

constexpr int batch_calls = 300;
constexpr int batch_clients = 100;

// What people write without a proxy: rotate the keys, and on a 429 back off and try again.
class Batch {
 public:
  Batch(net::Loop& loop, const config::Address& address, std::string path, int calls)
      : loop_(loop), fetcher_(loop, address, 60), path_(std::move(path)), unstarted_(calls), unfinished_(calls) {
    for (int index = 0; index < batch_clients; ++index) clients_.emplace_back(*this);
  }

  // Returns false if it was interrupted.
  bool run() {
    for (Client& client : clients_) next(client);
    loop_.run();
    return unfinished_ == 0;
  }

  int done = 0;
  int failed = 0;

 private:
  struct Client {
    explicit Client(Batch& batch) : pause(batch.loop_, [this, &batch] { batch.send(*this); }) {}
    net::Timer pause;
    int refusals = 0;
  };

  void next(Client& client) {
    client.refusals = 0;
    if (unstarted_-- > 0) send(client);
  }

  void send(Client& client) {
    fetcher_.fetch("POST", path_, DemoApi::keys[turn_++ % DemoApi::keys.size()], [this, &client](const Answer& answer) {
      if (answer.status == 429) {
        return client.pause.set_after(std::min(8.0, std::ldexp(0.5, client.refusals++)) *
                                      std::uniform_real_distribution(0.5, 1.0)(random_));
      }
      ++(answer.status == 200 ? done : failed);
      if (--unfinished_ == 0) loop_.stop();
      answer.status == 200 ? next(client) : rest(client);
    });
  }

  void rest(Client& client) {
    if (unstarted_-- > 0) client.pause.set_after(1);
  }

  net::Loop& loop_;
  Fetcher fetcher_;
  std::string path_;
  int unstarted_;
  int unfinished_;
  std::size_t turn_ = 0;
  std::minstd_rand random_{std::random_device()()};
  std::deque<Client> clients_;
};

struct Result {
  double seconds = 0;
  int refused = 0;
  int failed = 0;
};

std::optional<Result> show_batch(net::Loop& loop, const DemoApi& api, const config::Address& address,
                                 const std::string& path, std::string_view title) {
  constexpr int width = 30;
  const bool is_terminal = ::isatty(STDOUT_FILENO) == 1;
  const net::Seconds began = loop.refresh_clock();
  Batch batch(loop, address, path, batch_calls);
  const auto draw = [&] {
    fmt::print("{}{:8} [{:<{}}] {:3}/{} done  {:4} refused with 429  {:4.1f} s{}", is_terminal ? "\r" : "", title,
               std::string(batch.done * width / batch_calls, '#'), width, batch.done, batch_calls, api.refused,
               loop.now() - began, is_terminal ? "" : "\n");
    std::fflush(stdout);
  };
  net::Timer tick(loop, [&] {
    draw();
    tick.set_after(is_terminal ? 0.1 : 2);
  });
  tick.set_after(0);
  const bool finished = batch.run();
  draw();
  fmt::print("{}", is_terminal ? "\n" : "");
  return finished ? std::optional(Result{loop.now() - began, api.refused, batch.failed}) : std::nullopt;
}

std::string settings_for(const DemoApi& api, const std::string& admin) {
  return fmt::format(
      "listen: 127.0.0.1:0\nadmin: {{listen: {}}}\nstate: none\nupstreams:\n  demo:\n    url: http://{}\n    keys: "
      "[{}]\n    limits: [{{requests: {}, per: 1s, burst: {}}}]\n",
      providers::json_quote(admin), api.address().text(), fmt::join(DemoApi::keys, ", "), DemoApi::rate,
      DemoApi::burst);
}

}  // namespace

int demo(bool stay, const std::string& admin) {
  net::Loop loop;
  loop.on_signals({SIGINT, SIGTERM}, [&](int /*signal*/) { loop.stop(); });
  DemoApi direct_api(loop);
  DemoApi proxied_api(loop);
  const Service service(loop, [text = settings_for(proxied_api, stay ? admin : "127.0.0.1:0")] {
    return config::load_text(text, "(demo)");
  });
  const config::Address& proxy = service.server().address();

  fmt::print(
      "{} calls from {} clients, to a built-in API that allows {} a second on each of {} keys.\n"
      "First directly, retrying with backoff. Then the same code, through Penstock.\n\n",
      batch_calls, batch_clients, DemoApi::rate, DemoApi::keys.size());
  const auto direct = show_batch(loop, direct_api, direct_api.address(), "/work", "Direct");
  const auto proxied = direct ? show_batch(loop, proxied_api, proxy, "/demo/work", "Proxied") : std::nullopt;
  if (!proxied) return 130;
  fmt::print("\n{:8} {:>7} {:>6} {:>7}\n", "", "time", "429s", "failed");
  for (const auto& [title, result] : {std::pair("Direct", *direct), {"Proxied", *proxied}}) {
    fmt::print("{:8} {:5.1f} s {:6} {:7}\n", title, result.seconds, result.refused, result.failed);
  }
  if (!stay) {
    fmt::print(
        "\nNext: `penstock demo --stay` shows the dashboard, and `OPENAI_API_KEYS=a,b penstock serve openai` runs it "
        "for real.\n");
    return direct->failed + proxied->failed == 0 ? 0 : 1;
  }
  fmt::print("\nThe calls go on until you press Ctrl-C. Dashboard: http://{}\n", service.admin_address().text());
  std::fflush(stdout);
  Batch(loop, proxy, "/demo/work", std::numeric_limits<int>::max()).run();
  return 0;
}

}  // namespace penstock::cli
