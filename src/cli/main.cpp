#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "cli/commands.h"
#include "http/url.h"

namespace {

namespace cli = penstock::cli;
using penstock::http::percent_encode;

constexpr const char* examples = R"(Examples:
  penstock demo                               See it work, with no keys and no network
  OPENAI_API_KEYS=a,b penstock serve openai   Pace two keys; the base URL is printed
  penstock init anthropic                     Write penstock.yaml
  penstock serve -c penstock.yaml             Run with it
  penstock status                             See why calls are waiting)";

struct Arguments {
  cli::ServeOptions serve;
  cli::AdminOptions admin;
  std::string file = "penstock.yaml";
  std::string demo_admin = "127.0.0.1:9787";
  std::string upstream;
  std::string key;
  bool flag = false;
  int status = 0;
};

void add_own_commands(CLI::App& app, Arguments& given) {
  auto* serve = app.add_subcommand("serve", "Run the proxy. SIGHUP reloads; SIGTERM drains");
  auto* file = serve->add_option("-c,--config", given.serve.file, "The configuration file");
  serve->add_option("providers", given.serve.providers, "Presets to serve with no file, with keys from NAME_API_KEYS")
      ->excludes(file);
  serve->add_option("--listen", given.serve.listen, "With no file: the proxy's address [127.0.0.1:8787]")
      ->excludes(file);
  serve->add_option("--admin", given.serve.admin, "With no file: the admin port's address [127.0.0.1:9787]")
      ->excludes(file);
  serve->add_option("--state", given.serve.state, "With no file: the state file, a redis:// URL, or none")
      ->excludes(file);
  serve->callback([&] { given.status = cli::serve(given.serve); });

  auto* check = app.add_subcommand("check", "List every error in a configuration");
  check->add_option("-c,--config", given.file, "The configuration file")->capture_default_str();
  check->callback([&] { given.status = cli::check(given.file); });

  auto* init = app.add_subcommand("init", "Write a starting configuration");
  init->add_option("providers", given.serve.providers, "Presets, such as openai or github")->required();
  init->add_option("-o,--output", given.file, "The file to write, or - for standard output")->capture_default_str();
  init->callback([&] { given.status = cli::init(given.serve.providers, given.file); });

  auto* demo = app.add_subcommand("demo", "Run a batch against a built-in limited API, direct and then proxied");
  demo->add_flag("--stay", given.flag, "Keep calling afterwards, and serve the dashboard");
  demo->add_option("--admin", given.demo_admin, "The dashboard's address")->capture_default_str();
  demo->callback([&] { given.status = cli::demo(given.flag, given.demo_admin); });
}

void add_admin_commands(CLI::App& app, Arguments& given) {
  const auto add = [&](const std::string& name, const std::string& description) {
    auto* command = app.add_subcommand(name, description)->group("For a running proxy");
    command->add_option("-c,--config", given.admin.file, "Its configuration, for the admin address and token");
    command->add_option("--admin", given.admin.admin,
                        "Its admin address [127.0.0.1:9787]. The token is PENSTOCK_ADMIN_TOKEN");
    return command;
  };
  auto* status = add("status", "Show keys, queues and limits");
  status->add_flag("--json", given.flag, "Print JSON");
  status->callback([&] { given.status = cli::status(given.admin, given.flag); });

  const auto add_change = [&](const std::string& name, const std::string& description, bool names_key) {
    auto* command = add(name, description);
    command->add_option("upstream", given.upstream, "The upstream's name")->required();
    if (names_key) command->add_option("key", given.key, "The key's name")->required();
    command->callback([&given, name, names_key] {
      const std::string key = names_key ? "/keys/" + percent_encode(given.key) : "";
      given.status =
          cli::control(given.admin, "POST", "/upstreams/" + percent_encode(given.upstream) + key + '/' + name);
    });
  };
  add_change("pause", "Hold an upstream's calls in line", false);
  add_change("resume", "Let them go again", false);
  add_change("disable", "Take a key out of use", true);
  add_change("enable", "Put a disabled or sidelined key back", true);
  add("reload", "Read the configuration again")->callback([&] {
    given.status = cli::control(given.admin, "POST", "/reload");
  });
  add("health", "Exit 0 if the proxy is ready")->callback([&] {
    given.status = cli::control(given.admin, "GET", "/readyz");
  });
}

int run(int argc, char** argv) {
  CLI::App app("Penstock paces your calls to rate-limited APIs.", "penstock");
  app.set_version_flag("--version", "penstock " PENSTOCK_VERSION);
  app.require_subcommand(0, 1);
  Arguments given;
  add_own_commands(app, given);
  add_admin_commands(app, given);
  app.footer(examples);
  CLI11_PARSE(app, argc, argv);
  if (app.get_subcommands().empty()) std::cout << app.help();
  return given.status;
}

}  // namespace

int main(int argc, char** argv) {
  // A closed pipe or a full file is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return run(argc, argv);
  } catch (const std::invalid_argument& errors) {
    std::cerr << errors.what() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "penstock: " << error.what() << '\n';
  }
  return 1;
}
