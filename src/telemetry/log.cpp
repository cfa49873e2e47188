#include "telemetry/log.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "http/date.h"
#include "net/loop.h"
#include "providers/json_scan.h"

namespace penstock::telemetry {
namespace {

constexpr std::size_t most_unwritten_bytes = 8 << 20;
constexpr std::array<std::string_view, 3> level_names{"info", "warning", "error"};

void append_time(http::Buffer& out) {
  thread_local double second = 0;
  thread_local std::string stamp;
  const double now = net::wall_clock();
  if (std::floor(now) != second) stamp = http::format_timestamp(second = std::floor(now));
  out.append(std::string_view(stamp).substr(0, stamp.size() - 1));
  const std::size_t point = out.size();
  out.append_number(1000 + static_cast<std::uint64_t>((now - second) * 1000));
  out.data()[point] = '.';
  out.append("Z");
}

// Clients choose paths and model names, so text is quoted unless it is plainly one word.
void append_text(http::Buffer& out, std::string_view text, bool json) {
  const bool plain =
      std::ranges::all_of(text, [](char c) { return c > ' ' && c < 0x7f && c != '"' && c != '\\' && c != '='; });
  if (plain) return json ? out.add("\"", text, "\"") : out.append(text);
  std::string ascii(text);
  std::ranges::replace_if(
      ascii, [](unsigned char c) { return c >= 0x7f; }, '?');
  out.append(providers::json_quote(ascii));
}

void append_field(http::Buffer& out, const Log::Field& field, bool json) {
  const auto* text = std::get_if<std::string_view>(&field.value);
  if (text != nullptr && text->empty()) return;
  out.add(json ? ",\"" : " ", field.name, json ? "\":" : "=");
  if (text != nullptr) return append_text(out, *text, json);
  if (const auto* whole = std::get_if<std::int64_t>(&field.value))
    return out.append_number(static_cast<std::uint64_t>(*whole));
  const auto thousandths =
      static_cast<std::uint64_t>(std::llround(std::clamp(std::get<double>(field.value), 0.0, 1e12) * 1000));
  out.append_number(thousandths / 1000);
  const std::size_t point = out.size();
  out.append_number(1000 + thousandths % 1000);
  out.data()[point] = '.';
}

}  // namespace

Log::Log() : thread_([this] { run(); }) {}

Log::~Log() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    news_.notify_one();
  }
  thread_.join();
}

void Log::write(Level level, std::string_view message, std::initializer_list<Field> fields) {
  thread_local http::Buffer line;
  const bool json = json_;
  line.clear();
  line.append(json ? R"({"time":")" : "");
  append_time(line);
  line.add(json ? R"(","level":")" : " ", pacing::name_of(level, level_names), json ? R"(","message":")" : " ", message,
           json ? "\"" : "");
  for (const Field& field : fields) append_field(line, field, json);
  line.append(json ? "}\n" : "\n");

  const std::lock_guard lock(mutex_);
  if (unwritten_.size() > most_unwritten_bytes) {
    ++dropped_;
    return;
  }
  if (unwritten_.empty()) news_.notify_one();
  unwritten_.append(line.view());
}

void Log::run() {
  // Under load, a pause between writes saves waking this thread for every line.
  constexpr std::chrono::milliseconds gathering(10);
  std::string lines;
  for (bool last = false; !last; std::this_thread::sleep_for(last ? gathering.zero() : gathering)) {
    {
      std::unique_lock lock(mutex_);
      news_.wait(lock, [&] { return stopping_ || !unwritten_.empty(); });
      lines.swap(unwritten_);
      last = stopping_;
    }
    std::fwrite(lines.data(), 1, lines.size(), stderr);
    lines.clear();
  }
}

}  // namespace penstock::telemetry
