#include "state/saver.h"

#include <algorithm>
#include <utility>

namespace penstock::state {

Saver::Saver(std::unique_ptr<StateFile> file, Reporter report)
    : file_(std::move(file)), report_(std::move(report)), thread_([this] { run(); }) {}

Saver::~Saver() { stop(); }

void Saver::notify(Source& source) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(waiting_, &source) == 0) waiting_.push_back(&source);
  news_.notify_one();
}

void Saver::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    news_.wait(lock, [&] { return stopping_ || !waiting_.empty(); });
    if (stopping_) return;
    const auto sources = std::exchange(waiting_, {});
    lock.unlock();
    save(sources, false);
    lock.lock();
  }
}

void Saver::save(const std::vector<Source*>& sources, bool last) {
  // What a failed write held is tried again with the next, within reason.
  constexpr std::size_t most_unwritten = 1024;
  if (unwritten_.size() > most_unwritten) unwritten_.erase(unwritten_.begin(), unwritten_.end() - most_unwritten);
  for (Source* source : sources) unwritten_.push_back(source->collect(last));
  std::string failure;
  try {
    file_->write(unwritten_, last);
    unwritten_.clear();
  } catch (const std::runtime_error& error) {
    failure = error.what();
  }
  if (failure != this->failure()) report_(failure);
  {
    const std::lock_guard lock(mutex_);
    failure_ = failure;
  }
  for (Source* source : sources) source->saved(failure.empty());
}

void Saver::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    news_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
}

void Saver::close(const std::vector<Source*>& sources) {
  stop();
  save(sources, true);
}

std::string Saver::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

}  // namespace penstock::state
