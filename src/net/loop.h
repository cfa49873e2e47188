#pragma once

#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "http/text.h"

namespace boost::asio {
class io_context;
}

namespace penstock::net {

using Seconds = double;
inline constexpr Seconds never = std::numeric_limits<Seconds>::infinity();

Seconds monotonic_clock();
Seconds wall_clock();

class Timer;

// One thread's io_context, with the timers and scratch space that its connections share.
// Only `post` and `stop` may be called from another thread.
class Loop {
 public:
  Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop();

  void run();
  void stop();
  void post(std::function<void()> work);
  bool is_current() const;
  void on_signals(const std::vector<int>& signals, std::function<void(int)> handler);

  // The time at which the present event began.
  Seconds now() const { return now_; }
  Seconds refresh_clock() { return now_ = monotonic_clock(); }

  boost::asio::io_context& context();

  // A connection borrows these only within one event, so an idle one holds no buffer.
  std::span<char> input_space() { return {input_.data(), input_bytes}; }
  http::Buffer output;
  http::Buffer ciphertext;

 private:
  friend class Timer;
  static constexpr std::size_t input_bytes = 256 * 1024;
  struct Asio;

  void arm();
  void fire_timers();

  std::multimap<Seconds, Timer*> timers_;
  Seconds armed_for_ = never;
  Seconds now_ = monotonic_clock();
  http::Buffer input_;
  std::unique_ptr<Asio> asio_;
};

// A deadline that costs nothing to put off: it keeps its place in the queue, and moves only if that comes up.
class Timer {
 public:
  Timer(Loop& loop, std::function<void()> on_time) : loop_(loop), on_time_(std::move(on_time)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { unqueue(); }

  void set(Seconds due) {
    due_ = due;
    if (due < queued_for_) queue();
  }
  void set_after(Seconds span) { set(loop_.now() + span); }
  void cancel() { due_ = never; }

 private:
  friend class Loop;
  void queue();
  void unqueue();

  Loop& loop_;
  std::function<void()> on_time_;
  Seconds due_ = never;
  Seconds queued_for_ = never;
  std::multimap<Seconds, Timer*>::iterator place_;
};

}  // namespace penstock::net
