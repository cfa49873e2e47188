#include "net/loop.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <chrono>
#include <optional>

namespace penstock::net {

namespace asio = boost::asio;
using Span = std::chrono::duration<Seconds>;

Seconds monotonic_clock() { return Span(std::chrono::steady_clock::now().time_since_epoch()).count(); }
Seconds wall_clock() { return Span(std::chrono::system_clock::now().time_since_epoch()).count(); }

struct Loop::Asio {
  void await_signal() {
    signals->async_wait([this](const boost::system::error_code& error, int signal) {
      if (error) return;
      await_signal();
      on_signal(signal);
    });
  }

  // Each socket stays on one thread, so only the queue of posted work needs a lock.
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  asio::steady_timer timer{context};
  std::optional<asio::signal_set> signals;
  std::function<void(int)> on_signal;
};

Loop::Loop() : asio_(std::make_unique<Asio>()) { input_.reserve(input_bytes); }
Loop::~Loop() = default;

void Loop::run() {
  const auto keep_running = asio::make_work_guard(asio_->context);
  asio_->context.restart();
  asio_->context.run();
}

void Loop::stop() {
  post([this] { asio_->context.stop(); });
}

void Loop::post(std::function<void()> work) {
  asio::post(asio_->context, [this, work = std::move(work)] {
    refresh_clock();
    work();
  });
}

bool Loop::is_current() const { return asio_->context.get_executor().running_in_this_thread(); }
asio::io_context& Loop::context() { return asio_->context; }

void Loop::on_signals(const std::vector<int>& signals, std::function<void(int)> handler) {
  asio_->signals.emplace(asio_->context);
  for (const int signal : signals) asio_->signals->add(signal);
  asio_->on_signal = [this, handler = std::move(handler)](int signal) {
    refresh_clock();
    handler(signal);
  };
  asio_->await_signal();
}

void Loop::arm() {
  if (timers_.empty() || timers_.begin()->first >= armed_for_) return;
  armed_for_ = timers_.begin()->first;
  const auto since_start = std::chrono::ceil<std::chrono::steady_clock::duration>(Span(std::max(0.0, armed_for_)));
  asio_->timer.expires_at(std::chrono::steady_clock::time_point(since_start));
  asio_->timer.async_wait([this](const boost::system::error_code& error) {
    if (!error) fire_timers();
  });
}

void Loop::fire_timers() {
  armed_for_ = -never;  // timers set from here on are armed for once, at the end
  const Seconds until = refresh_clock();
  for (std::size_t left = timers_.size(); left > 0 && !timers_.empty() && timers_.begin()->first <= until; --left) {
    Timer& timer = *timers_.begin()->second;
    timer.unqueue();
    if (timer.due_ > until) {
      timer.set(timer.due_);
    } else {
      timer.cancel();
      const auto on_time = timer.on_time_;  // it may destroy the timer
      on_time();
    }
  }
  armed_for_ = never;
  arm();
}

void Timer::queue() {
  if (queued_for_ == never) {
    place_ = loop_.timers_.emplace_hint(loop_.timers_.end(), due_, this);
  } else {
    auto node = loop_.timers_.extract(place_);
    node.key() = due_;
    place_ = loop_.timers_.insert(std::move(node));
  }
  queued_for_ = due_;
  loop_.arm();
}

void Timer::unqueue() {
  if (queued_for_ != never) loop_.timers_.erase(place_);
  queued_for_ = never;
}

}  // namespace penstock::net
