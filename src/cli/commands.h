#pragma once

#include <string>
#include <vector>

// Each returns the exit status, or throws std::runtime_error with the cause and the fix.
namespace penstock::cli {

struct ServeOptions {
  std::string file;
  std::vector<std::string> providers;
  std::string listen;
  std::string admin;
  std::string state;
};

// How to reach a running proxy.
struct AdminOptions {
  std::string file;
  std::string admin;
};

int serve(const ServeOptions& options);
int check(const std::string& file);
int init(const std::vector<std::string>& providers, const std::string& file);
int demo(bool stay, const std::string& admin);
int status(const AdminOptions& options, bool as_json);
// Sends one request to the admin port and prints the answer.
int control(const AdminOptions& options, const std::string& method, const std::string& path);

}  // namespace penstock::cli
