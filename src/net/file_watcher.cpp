#include "net/file_watcher.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>

namespace penstock::net {

namespace fs = std::filesystem;

FileWatcher::FileWatcher(Loop& loop, std::function<void()> on_change)
    : loop_(loop), settle_(loop, std::move(on_change)) {}

bool FileWatcher::watch(const std::vector<fs::path>& files) {
  if (!events_) {
    const int descriptor = ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (descriptor < 0) return false;
    events_ = std::make_unique<Watch>(loop_, descriptor, static_cast<Watch::Handler&>(*this));
  }
  names_.clear();
  bool all = true;
  constexpr int most_links = 8;
  for (const fs::path& file : files) all = watch_path(fs::absolute(file), most_links) && all;
  return all;
}

// Watches the file's own name, and each link on the way to it.
bool FileWatcher::watch_path(const fs::path& path, int links_left) {
  fs::path folder = path.root_path();
  const fs::path parts = path.relative_path();
  for (auto part = parts.begin(); part != parts.end(); folder /= *part++) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(folder / *part, not_a_link);
    if (not_a_link && std::next(part) != parts.end() && fs::exists(folder / *part, not_a_link)) continue;
    const int id = ::inotify_add_watch(events_->descriptor(), folder.c_str(),
                                       IN_CLOSE_WRITE | IN_MOVED_TO | IN_CREATE | IN_DELETE | IN_ATTRIB);
    if (id < 0) return errno == ENOENT;
    names_.emplace(id, part->string());
    if (target.empty() || links_left == 0) continue;
    fs::path onward = folder / target;
    while (++part != parts.end()) onward /= *part;
    return watch_path(onward, links_left - 1);
  }
  return true;
}

void FileWatcher::on_input() {
  // Several files often change together.
  constexpr Seconds settling_time = 0.1;
  alignas(inotify_event) std::array<char, 4096> buffer;
  for (ssize_t size = 0; (size = ::read(events_->descriptor(), buffer.data(), buffer.size())) > 0;) {
    for (std::size_t at = 0; at < static_cast<std::size_t>(size);) {
      const auto* event = reinterpret_cast<const inotify_event*>(buffer.data() + at);
      const auto [first, last] = names_.equal_range(event->wd);
      const auto is_named = [&](const auto& entry) { return event->len > 0 && entry.second == event->name; };
      if ((event->mask & IN_Q_OVERFLOW) != 0 || std::any_of(first, last, is_named)) settle_.set_after(settling_time);
      at += sizeof(inotify_event) + event->len;
    }
  }
}

}  // namespace penstock::net
