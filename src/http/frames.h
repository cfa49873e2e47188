#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace penstock::http {

// Follows a server's WebSocket frames (RFC 6455, section 5.2) only far enough to know where each ends.
class FrameEdges {
 public:
  void feed(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::uint64_t skipped = head_read_ == 0 ? std::min<std::uint64_t>(payload_left_, bytes.size()) : 0;
      payload_left_ -= skipped;
      if (skipped == 0) read_head_byte(static_cast<std::uint8_t>(bytes.front()));
      bytes.remove_prefix(std::max<std::uint64_t>(skipped, 1));
    }
  }

  bool is_inside_frame() const { return head_read_ > 0 || payload_left_ > 0; }

 private:
  void read_head_byte(std::uint8_t byte) {
    if (++head_read_ == 1) return;
    if (head_read_ == 2) {
      const int length = byte & 0x7f;
      head_size_ = length == 127 ? 10 : length == 126 ? 4 : 2;
      payload_left_ = head_size_ == 2 ? length : 0;
    } else {
      payload_left_ = payload_left_ << 8 | byte;
    }
    if (head_read_ == head_size_) head_read_ = 0;
  }

  std::uint64_t payload_left_ = 0;
  std::uint8_t head_read_ = 0;
  std::uint8_t head_size_ = 0;
};

}  // namespace penstock::http
