#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace penstock::telemetry {

// Written by one thread and read by any, so adding needs no locked instruction.
template <typename T>
class Tally {
 public:
  void add(T amount = 1) { value_.store(get() + amount, std::memory_order_relaxed); }
  T get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<T> value_{};
};

struct Histogram {
  static constexpr std::array<double, 16> bounds{0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                                 1,     2.5,   5,    10,    30,   60,  120,  300};

  void observe(double seconds) {
    counts[static_cast<std::size_t>(std::ranges::find_if(bounds, [&](double bound) { return seconds <= bound; }) -
                                    bounds.begin())]
        .add();
    sum.add(seconds);
  }

  std::array<Tally<std::uint64_t>, bounds.size() + 1> counts;
  Tally<double> sum;
};

// One thread's counts for one upstream. They are added up when they are asked for.
struct alignas(64) Counters {
  static constexpr int most_status = 599;

  std::array<Tally<std::uint64_t>, most_status + 1> by_status;
  Histogram queue_wait;
  Histogram upstream_latency;
};

}  // namespace penstock::telemetry
