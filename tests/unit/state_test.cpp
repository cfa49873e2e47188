#include "fixtures.h"
#include "state/state_file.h"

namespace penstock::state {
namespace {

TEST(Pins, AreBoundedAndKeepThoseInUse) {
  Pins pins;
  for (std::uint64_t name = 1; name <= 3 * Pins::kept; ++name) {
    pins.remember({name, name + 1});
    if (name % 1000 == 0) pins.owner_of(1);
  }
  EXPECT_EQ(pins.owner_of(1), 2);
  EXPECT_EQ(pins.owner_of(2), 0);
  EXPECT_EQ(pins.owner_of(2 * Pins::kept + 1), 2 * Pins::kept + 2);
}

TEST(StateFile, KeepsABoundedNumberOfPins) {
  const fixtures::Folder folder;
  StateFile file(folder / "state.db");
  Batch batch{"api"};
  for (std::uint64_t name = 1; name <= 2 * Pins::kept + 1000; ++name) batch.pins.push_back({name, 1});
  file.write({batch}, false);
  EXPECT_EQ(file.load(0)["api"].pins.front().name, 1000);
}

TEST(StateFile, SaysWhetherTheLastProcessStoppedCleanly) {
  const fixtures::Folder folder;
  EXPECT_FALSE(StateFile(folder / "state.db").crashed());
  EXPECT_TRUE(StateFile(folder / "state.db").crashed());
  StateFile(folder / "state.db").write({}, true);
  EXPECT_FALSE(StateFile(folder / "state.db").crashed());
}

}  // namespace
}  // namespace penstock::state
