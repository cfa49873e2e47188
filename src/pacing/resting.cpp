#include "pacing/resting.h"

#include <algorithm>
#include <bit>

namespace penstock::pacing {
namespace {

constexpr std::uint32_t word_bits = 64;

// The bits of word `index` that lie within `keys`.
std::uint64_t mask_of(KeyRange keys, std::uint32_t index) {
  const std::uint32_t base = index * word_bits;
  const std::uint64_t from_begin = keys.begin > base ? ~0ULL << (keys.begin - base) : ~0ULL;
  const std::uint64_t before_end = keys.end < base + word_bits ? ~(~0ULL << (keys.end - base)) : ~0ULL;
  return from_begin & before_end;
}

}  // namespace

void Resting::rest(KeyRange keys, Seconds until) {
  // Early wakes leave their alarms behind. One alarm for all of them costs one more look at each key.
  if (alarms_.size() > 4 * word_bits * (words_.size() + 1)) {
    alarms_ = {{-never, {0, static_cast<std::uint32_t>((first_word_ + words_.size()) * word_bits)}}};
  }

  const std::uint32_t first = keys.begin / word_bits;
  const std::uint32_t last = (keys.end - 1) / word_bits;
  if (words_.empty()) first_word_ = first;
  if (first < first_word_) {
    words_.insert(words_.begin(), first_word_ - first, 0);
    first_word_ = first;
  }
  words_.resize(std::max<std::size_t>(words_.size(), last - first_word_ + 1));
  for (std::uint32_t index = first; index <= last; ++index) words_[index - first_word_] |= mask_of(keys, index);
  if (until == never) return;
  alarms_.push_back({until, keys});
  std::push_heap(alarms_.begin(), alarms_.end(), later);
}

void Resting::wake(KeyRange keys) {
  for (std::uint32_t index = std::max(first_word_, keys.begin / word_bits);
       index * word_bits < keys.end && index - first_word_ < words_.size(); ++index) {
    words_[index - first_word_] &= ~mask_of(keys, index);
  }
}

bool Resting::wake_due(Seconds now) {
  const std::size_t before = alarms_.size();
  while (next_alarm() <= now + epsilon) {
    wake(alarms_.front().keys);
    std::pop_heap(alarms_.begin(), alarms_.end(), later);
    alarms_.pop_back();
  }
  return alarms_.size() != before;
}

void Resting::clear() {
  words_.clear();
  alarms_.clear();
}

std::uint64_t Resting::word(std::uint32_t index) const {
  return index >= first_word_ && index - first_word_ < words_.size() ? words_[index - first_word_] : 0;
}

std::optional<std::uint32_t> Resting::first_awake(Several all, KeyRange within) {
  if (within.begin >= within.end) return std::nullopt;
  for (std::uint32_t index = within.begin / word_bits; index * word_bits < within.end; ++index) {
    std::uint64_t awake = mask_of(within, index);
    for (const Resting* resting : all) awake &= ~resting->word(index);
    if (awake != 0) return index * word_bits + static_cast<std::uint32_t>(std::countr_zero(awake));
  }
  return std::nullopt;
}

std::optional<std::uint32_t> Resting::next_awake(Several all, KeyRange within, std::uint32_t cursor) {
  cursor = std::clamp(cursor, within.begin, within.end);
  const auto found = first_awake(all, {cursor, within.end});
  return found ? found : first_awake(all, {within.begin, cursor});
}

}  // namespace penstock::pacing
