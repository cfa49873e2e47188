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

  // Whether a Content-Encoding is made of gzip, deflate, br and zstd.
  static bool knows(std::string_view codings);
  // Nothing if it is not.
  static std::unique_ptr<Decoder> make(std::string_view codings);

  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Returns false if the input is corrupt or the sink has had enough.
  virtual bool decode(std::string_view input, const Sink& sink) = 0;
};

}  // namespace penstock::http
