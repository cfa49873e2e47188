#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace penstock::http {

// Undoes a Content-Encoding as its bytes arrive, in flat memory.
class Decoder {
 public:
  // Returns whether to go on.
  using Sink = std::function<bool(std::string_view)>;

  // Nothing for a coding other than gzip, deflate, br and zstd.
  static std::unique_ptr<Decoder> make(std::string_view coding);

  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Returns false if the input is corrupt or the sink has had enough.
  bool decode(std::string_view input, const Sink& sink);

 protected:
  // Takes from `input` and fills up to `room` bytes. Returns how many, or -1.
  virtual std::ptrdiff_t step(std::string_view& input, char* output, std::size_t room) = 0;
};

}  // namespace penstock::http
