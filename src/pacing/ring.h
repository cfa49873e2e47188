#pragma once

#include <boost/circular_buffer.hpp>
#include <cstdint>

namespace penstock::pacing {

// A queue whose entries keep their serial numbers. It allocates only when it grows.
template <typename T>
class Ring {
 public:
  std::uint64_t first() const { return first_; }
  std::uint64_t end() const { return first_ + items_.size(); }
  std::size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  bool holds(std::uint64_t serial) const { return serial >= first_ && serial < end(); }

  T& operator[](std::uint64_t serial) { return items_[serial - first_]; }
  const T& operator[](std::uint64_t serial) const { return items_[serial - first_]; }
  T& front() { return items_.front(); }
  T& back() { return items_.back(); }

  std::uint64_t push(const T& item) {
    if (items_.full()) items_.set_capacity(items_.empty() ? 2 : 2 * items_.size());
    items_.push_back(item);
    return end() - 1;
  }
  void pop_front() {
    items_.pop_front();
    ++first_;
  }
  void pop_back() { items_.pop_back(); }

 private:
  boost::circular_buffer<T> items_;
  std::uint64_t first_ = 0;
};

}  // namespace penstock::pacing
