#pragma once

#include <span>

#include "config/settings.h"
#include "http/text.h"
#include "proxy/problem.h"

namespace penstock::proxy {

// Keeps a request's body so that it can be sent again: in memory while it is small, then in a file with no name.
class Spool {
 public:
  Spool() = default;
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool() { release(0); }

  void start(const config::Settings::Body& limits, std::optional<std::uint64_t> expected);
  std::optional<Problem> append(std::string_view piece);
  // Some of what follows `offset`; valid until this thread reads any spool again. Nothing if the file has failed.
  std::string_view read(std::uint64_t offset);
  std::uint64_t size() const { return size_; }
  // Empties it, keeping up to `keep` bytes of memory for the next request.
  void release(std::size_t keep);

 private:
  bool fits_in_memory(std::uint64_t size);
  bool write_to_file(std::string_view bytes);

  const config::Settings::Body* limits_ = nullptr;
  http::Buffer memory_;
  int file_ = -1;
  std::uint64_t size_ = 0;
  std::uint64_t expected_ = 0;
  std::uint64_t counted_in_memory_ = 0;
  std::uint64_t counted_on_disk_ = 0;
};

}  // namespace penstock::proxy
