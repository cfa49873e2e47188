#include "proxy/spool.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <system_error>
#include <utility>

namespace penstock::proxy {
namespace {

// Small bodies are bounded by the number of connections, and are not worth a shared count.
constexpr std::uint64_t uncounted_bytes = 16 * 1024;
constexpr std::uint64_t most_in_memory = 128ULL << 20;
constexpr std::size_t piece_bytes = 256 * 1024;

std::atomic<std::uint64_t> all_in_memory = 0;
std::atomic<std::uint64_t> all_on_disk = 0;

Problem no_room(std::string_view why) {
  return {503, "proxy_internal_error", fmt::format("the body cannot be kept for sending: {}.", why), 1};
}

}  // namespace

void Spool::start(const config::Settings::Body& limits, std::optional<std::uint64_t> expected) {
  limits_ = &limits;
  expected_ = expected.value_or(0);
}

bool Spool::fits_in_memory(std::uint64_t size) {
  if (file_ >= 0 || size > limits_->memory) return false;
  if (size <= uncounted_bytes || size <= counted_in_memory_) return true;
  const std::uint64_t more = size - std::exchange(counted_in_memory_, size);
  return (all_in_memory += more) <= std::min(most_in_memory, limits_->total);
}

std::optional<Problem> Spool::append(std::string_view piece) {
  size_ += piece.size();
  if (size_ > limits_->max)
    return bad_request(413, fmt::format("the body is over `body.max`, {} bytes.", limits_->max));
  if (fits_in_memory(std::max(size_, expected_))) {
    memory_.reserve(expected_);
    memory_.append(piece);
    return {};
  }

  all_in_memory -= std::exchange(counted_in_memory_, 0);
  const std::uint64_t more = size_ - std::exchange(counted_on_disk_, size_);
  if ((all_on_disk += more) + all_in_memory > limits_->total)
    return no_room("the bodies being held have reached `body.total`");
  if (file_ < 0) {
    std::string name = limits_->directory / "penstock-XXXXXX";
    file_ = ::mkostemp(name.data(), O_CLOEXEC);
    if (file_ >= 0) ::unlink(name.c_str());
  }
  if (file_ < 0 || !write_to_file(memory_.view()) || !write_to_file(piece))
    return no_room("`body.directory`: " + std::system_category().message(errno));
  memory_.release();
  return {};
}

bool Spool::write_to_file(std::string_view bytes) {
  for (ssize_t count = 0; !bytes.empty(); bytes.remove_prefix(static_cast<std::size_t>(count))) {
    if ((count = ::write(file_, bytes.data(), bytes.size())) <= 0) return false;
  }
  return true;
}

std::string_view Spool::read(std::uint64_t offset) {
  if (file_ < 0) return memory_.view().substr(offset, piece_bytes);
  thread_local http::Buffer scratch;
  scratch.reserve(piece_bytes);
  const ssize_t count = ::pread(file_, scratch.data(), piece_bytes, static_cast<off_t>(offset));
  return {scratch.data(), static_cast<std::size_t>(std::max<ssize_t>(0, count))};
}

void Spool::release(std::size_t keep) {
  if (file_ >= 0) ::close(std::exchange(file_, -1));
  if (counted_in_memory_ > 0) all_in_memory -= std::exchange(counted_in_memory_, 0);
  if (counted_on_disk_ > 0) all_on_disk -= std::exchange(counted_on_disk_, 0);
  memory_.release(keep);
  size_ = 0;
}

}  // namespace penstock::proxy
