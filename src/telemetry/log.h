#pragma once

#include <atomic>
#include <condition_variable>
#include <initializer_list>
#include <mutex>
#include <string>
#include <thread>
#include <variant>

#include "config/settings.h"

namespace penstock::telemetry {

// Lines of text or JSON on standard error, written by a thread of its own so that a slow reader holds up no call.
// If the reader falls too far behind, lines are dropped and counted.
class Log {
 public:
  enum class Level : std::uint8_t { info, warning, error };
  struct Field {
    std::string_view name;
    std::variant<std::string_view, std::int64_t, double> value;  // empty text is left out
  };

  Log();
  ~Log();

  void configure(const config::Log& settings) { json_ = settings.json; }
  void write(Level level, std::string_view message, std::initializer_list<Field> fields = {});
  std::uint64_t dropped() const { return dropped_; }

 private:
  void run();

  std::atomic<bool> json_ = false;
  std::atomic<std::uint64_t> dropped_ = 0;
  std::mutex mutex_;
  std::condition_variable news_;
  std::string unwritten_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace penstock::telemetry
