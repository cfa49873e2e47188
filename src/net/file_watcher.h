#pragma once

#include <filesystem>

#include "net/watch.h"

namespace penstock::net {

// Says when some files may have changed. It watches their folders, since editors and Kubernetes replace a file
// or a link to it rather than write to it.
class FileWatcher final : Watch::Handler {
 public:
  FileWatcher(Loop& loop, std::function<void()> on_change);

  // Returns false if the kernel will not watch them.
  bool watch(const std::vector<std::filesystem::path>& files);

 private:
  void on_input() override;
  bool watch_path(const std::filesystem::path& path, int links_left);

  Loop& loop_;
  std::unique_ptr<Watch> events_;
  std::multimap<int, std::string> names_;  // by folder
  Timer settle_;
};

}  // namespace penstock::net
