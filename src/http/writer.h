#pragma once

#include "http/head.h"

namespace penstock::http {

inline void write_status_line(Buffer& out, int status, std::string_view reason) {
  out.append("HTTP/1.1 ");
  out.append_number(static_cast<std::uint64_t>(status));
  out.add(" ", reason, "\r\n");
}

inline void write_field(Buffer& out, std::string_view name, std::string_view value) {
  out.add(name, ": ", value, "\r\n");
}

inline void write_field(Buffer& out, std::string_view name, std::uint64_t value) {
  out.add(name, ": ");
  out.append_number(value);
  out.append("\r\n");
}

// An empty piece writes nothing, since an empty chunk would end the body.
inline void write_piece(Buffer& out, std::string_view piece, bool chunked) {
  if (!chunked || piece.empty()) return out.append(piece);
  out.append_number(piece.size(), 16);
  out.add("\r\n", piece, "\r\n");
}

inline constexpr std::string_view last_chunk = "0\r\n\r\n";

}  // namespace penstock::http
