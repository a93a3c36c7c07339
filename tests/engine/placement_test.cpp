#include "recfourier/engine/placement.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/rig.hpp"

namespace recfourier::engine {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

auto is_device(int index, int backends = 1, int processes = 1) { return FieldsAre(index, 0, backends, processes); }

TEST(AssignDevices, OneProcessTakesAllThatAreNamed) {
  EXPECT_THAT(assign_devices({.devices = {2, 0, 2}}, 4, "", 0, 0),
              ElementsAre(is_device(2, 2), is_device(0), is_device(2, 2)));
  EXPECT_THAT(assign_devices({.gpus_per_node = 2}, 4, "", 0, 0), ElementsAre(is_device(0), is_device(1)));
}

TEST(AssignDevices, EachRankTakesItsNodesNext) {
  EXPECT_THAT(assign_devices({}, 2, "", 1, 3), ElementsAre(is_device(1)));
  EXPECT_THAT(assign_devices({}, 2, "", 2, 3), ElementsAre(is_device(0, 2, 2)));
  EXPECT_THAT(assign_devices({.devices = {3, 1}}, 4, "", 1, 2), ElementsAre(is_device(1)));
}

TEST(AssignDevices, ScipionsExtraRankStaysIdle) {
  EXPECT_THAT(assign_devices({.gpus_per_node = 2}, 2, "2,3,", 0, 3), ElementsAre(is_device(0)));
  EXPECT_THAT(assign_devices({.gpus_per_node = 2}, 2, "2,3,", 1, 3), ElementsAre(is_device(1)));
  EXPECT_THAT(assign_devices({.gpus_per_node = 2}, 2, "2,3,", 2, 3), IsEmpty());
  EXPECT_THAT(assign_devices({.gpus_per_node = 2}, 1, "0,", 1, 3), ElementsAre(is_device(0, 2, 2)));
}

TEST(AssignDevices, UnderXmippsNamesAPhysicalIdStandsForItsPlace) {
  const auto assign = [](const std::vector<int>& ids, const char* visible, bool xmipp = true) {
    return assign_devices({.devices = ids, .accept_physical_ids = xmipp}, 2, visible, 0, 0);
  };
  EXPECT_THAT(assign({2, 3}, "2,3"), ElementsAre(is_device(0), is_device(1)));
  EXPECT_THAT(assign({1, 2}, "1,2,"), ElementsAre(is_device(0), is_device(1)));
  EXPECT_THAT(assign({0, 1}, "1,2,"), ElementsAre(is_device(0), is_device(1)));
  // These are left for the device's own error.
  EXPECT_THAT(assign({5}, "2,3"), ElementsAre(is_device(5)));
  EXPECT_THAT(assign({3}, "2,3", false), ElementsAre(is_device(3)));
}

TEST(CountSharers, GoesByTheGpuAndNotByItsNumber) {
  // Each of a node's ranks sees one GPU, as number 0. The last has none.
  const std::vector<std::string> uuids{"first", "second", "first", ""};
  std::vector<std::vector<Device>> found(uuids.size());
  test::on_ranks(4, [&](Ranks& ranks) {
    Placement placement{.uuid = uuids[ranks.rank()]};
    if (!placement.uuid.empty()) placement.devices = assign_devices({}, 1, "", ranks.rank(), 4);
    found[ranks.rank()] = count_sharers(placement, ranks).devices;
  });
  EXPECT_THAT(found, ElementsAre(ElementsAre(is_device(0, 2, 2)), ElementsAre(is_device(0)),
                                 ElementsAre(is_device(0, 2, 2)), IsEmpty()));
}

}  // namespace
}  // namespace recfourier::engine
