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
  if (const auto known = young_.find(pin.name); known != young_.end() && known->second == pin.owner) return;
  recall(pin);
  unsaved.push_back(pin);
}

void Pins::recall(Pin pin) {
  if (young_.size() >= kept) old_ = std::exchange(young_, {});
  young_[pin.name] = pin.owner;
}

void Pins::mark_all_unsaved() {
  for (const auto* generation : {&old_, &young_}) {
    for (const auto& [name, owner] : *generation) unsaved.push_back({name, owner});
  }
}

}  // namespace penstock::state
