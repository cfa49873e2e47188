#include "state/pins.h"

#include <utility>

namespace penstock::state {

std::uint64_t Pins::owner_of(std::uint64_t name) {
  if (const auto found = young_.find(name); found != young_.end()) return found->second;
  const auto found = old_.find(name);
  if (found == old_.end()) return 0;
  const std::uint64_t owner = found->second;
  remember({name, owner});
  return owner;
}

void Pins::remember(Pin pin) {
  if (young_.size() >= kept) old_ = std::exchange(young_, {});
  if (std::exchange(young_[pin.name], pin.owner) != pin.owner) unsaved.push_back(pin);
}

}  // namespace penstock::state
