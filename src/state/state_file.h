#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "pacing/journal.h"
#include "state/pins.h"

struct sqlite3;

namespace penstock::state {

// What is kept about one upstream, or a change to it.
struct Batch {
  std::string upstream;
  std::vector<pacing::Record> records;
  std::vector<Pin> pins;
};

// The SQLite file. It belongs to one process at a time, and holds no key: only ids derived from hashes.
// Every failure throws std::runtime_error with the cause and the fix; nothing is ever reset.
class StateFile {
 public:
  explicit StateFile(const std::filesystem::path& path);

  // The last process to use the file did not stop cleanly.
  bool crashed() const { return crashed_; }
  std::map<std::string, Batch> load(double wall);
  // All or nothing, and on disk when it returns. `closing` marks a clean stop.
  void write(const std::vector<Batch>& batches, bool closing);

 private:
  class Statement;
  struct Closer {
    void operator()(sqlite3* database) const;
  };

  void open();
  void write_batch(const Batch& batch);
  void run(const char* sql);
  std::int64_t number(const char* sql);
  void check(int code) const;
  [[noreturn]] void fail(const std::string& what) const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, Closer> database_;
  bool crashed_ = false;
  std::size_t pins_since_trim_ = 0;
};

}  // namespace penstock::state
