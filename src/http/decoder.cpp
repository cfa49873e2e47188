#include "http/decoder.h"

#include <brotli/decode.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <utility>

#include "http/text.h"

namespace penstock::http {
namespace {

// One coding.
class Stage : public Decoder {
 public:
  bool decode(std::string_view input, const Sink& sink) final {
    std::array<char, 32768> output;
    for (auto filled = std::ssize(output); !input.empty() || filled == std::ssize(output);) {
      filled = step(input, output.data(), output.size());
      if (filled < 0 || (filled > 0 && !sink({output.data(), static_cast<std::size_t>(filled)}))) return false;
    }
    return true;
  }

 private:
  // Takes from `input` and fills up to `room` bytes. Returns how many, or -1.
  virtual std::ptrdiff_t step(std::string_view& input, char* output, std::size_t room) = 0;
};

class Zlib final : public Stage {
 public:
  Zlib() {
    constexpr int gzip_or_zlib = 32;
    inflateInit2(&stream_, MAX_WBITS + gzip_or_zlib);
  }
  ~Zlib() override { inflateEnd(&stream_); }

 private:
  std::ptrdiff_t step(std::string_view& input, char* output, std::size_t room) override {
    // Some servers send `deflate` bare. Neither wrapper can start as such a stream does.
    if (!input.empty() && !std::exchange(has_begun_, true) && input[0] != 0x1f && (input[0] & 0xf) != Z_DEFLATED) {
      inflateReset2(&stream_, -MAX_WBITS);
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(output);
    stream_.avail_out = static_cast<uInt>(room);
    const int result = inflate(&stream_, Z_NO_FLUSH);
    input.remove_prefix(input.size() - stream_.avail_in);
    if (result == Z_STREAM_END) inflateReset(&stream_);
    const bool sound = result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR;
    return sound ? static_cast<std::ptrdiff_t>(room - stream_.avail_out) : -1;
  }

  z_stream stream_{};
  bool has_begun_ = false;
};

class Brotli final : public Stage {
 public:
  ~Brotli() override { BrotliDecoderDestroyInstance(state_); }

 private:
  std::ptrdiff_t step(std::string_view& input, char* output, std::size_t room) override {
    const auto* next_in = reinterpret_cast<const std::uint8_t*>(input.data());
    auto* next_out = reinterpret_cast<std::uint8_t*>(output);
    std::size_t unread = input.size();
    std::size_t unfilled = room;
    const auto result = BrotliDecoderDecompressStream(state_, &unread, &next_in, &unfilled, &next_out, nullptr);
    input.remove_prefix(result == BROTLI_DECODER_RESULT_SUCCESS ? input.size() : input.size() - unread);
    return result == BROTLI_DECODER_RESULT_ERROR ? -1 : static_cast<std::ptrdiff_t>(room - unfilled);
  }

  BrotliDecoderState* state_ = BrotliDecoderCreateInstance(nullptr, nullptr, nullptr);
};

class Zstd final : public Stage {
 public:
  Zstd() {
    constexpr int window_of_8_megabytes = 23;  // the most that HTTP allows (RFC 9659)
    ZSTD_DCtx_setParameter(context_, ZSTD_d_windowLogMax, window_of_8_megabytes);
  }
  ~Zstd() override { ZSTD_freeDCtx(context_); }

 private:
  std::ptrdiff_t step(std::string_view& input, char* output, std::size_t room) override {
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output, room, 0};
    const std::size_t result = ZSTD_decompressStream(context_, &out, &in);
    input.remove_prefix(in.pos);
    return ZSTD_isError(result) != 0 ? -1 : static_cast<std::ptrdiff_t>(out.pos);
  }

  ZSTD_DCtx* context_ = ZSTD_createDCtx();
};

class Chain final : public Decoder {
 public:
  Chain(std::unique_ptr<Decoder> outer, std::unique_ptr<Decoder> inner)
      : outer_(std::move(outer)), inner_(std::move(inner)) {}

  bool decode(std::string_view input, const Sink& sink) override {
    return outer_->decode(input, [&](std::string_view part) { return inner_->decode(part, sink); });
  }

 private:
  std::unique_ptr<Decoder> outer_;
  std::unique_ptr<Decoder> inner_;
};

std::unique_ptr<Decoder> make_stage(std::string_view coding) {
  if (iequals(coding, "br")) return std::make_unique<Brotli>();
  if (iequals(coding, "zstd")) return std::make_unique<Zstd>();
  return std::make_unique<Zlib>();
}

}  // namespace

bool Decoder::knows(std::string_view codings) {
  constexpr int most_stages = 3;
  int stages = 0;
  while (!codings.empty()) {
    const std::string_view coding = trim(take_until(codings, ','));
    if (iequals(coding, "identity")) continue;
    if (!list_has("gzip,x-gzip,deflate,br,zstd", coding) || ++stages > most_stages) return false;
  }
  return stages > 0;
}

std::unique_ptr<Decoder> Decoder::make(std::string_view codings) {
  if (!knows(codings)) return nullptr;
  std::unique_ptr<Decoder> all;
  while (!codings.empty()) {
    const std::string_view coding = trim(take_until(codings, ','));
    if (!iequals(coding, "identity"))
      all = all ? std::make_unique<Chain>(make_stage(coding), std::move(all)) : make_stage(coding);
  }
  return all;
}

}  // namespace penstock::http
