#include "host/cgroup.h"

#include <gtest/gtest.h>

namespace watchdog {
namespace {

TEST(CgroupPaths, OnV1EachHierarchyHasItsOwnPath) {
  const CgroupPaths paths =
      parse_cgroup_paths("5:freezer:/\n4:cpu,cpuacct:/slow\n3:memory:/m\n1:name=systemd:/a.service\n",
                         CgroupLayout::v1_or_hybrid);
  EXPECT_EQ(paths.unit, "/a.service");
  EXPECT_EQ(paths.cpu, "/slow");
  EXPECT_EQ(paths.memory, "/m");
  EXPECT_EQ(paths.v1_freezer, "/");
  EXPECT_EQ(paths.v2, "");
}

TEST(CgroupPaths, OnAHybridLayoutTheUnitIsInTheNamedHierarchy) {
  const CgroupPaths paths =
      parse_cgroup_paths("1:name=systemd:/a.service\n0::/\n", CgroupLayout::v1_or_hybrid);
  EXPECT_EQ(paths.unit, "/a.service");
  EXPECT_EQ(paths.v2, "/");
}

TEST(CgroupPaths, OnV2StrayV1LinesCountForNothing) {
  for (const std::string stray :
       {"", "1:name=systemd:/\n", "3:freezer:/\n2:memory:/x\n1:name=systemd:/b.service\n"}) {
    const CgroupPaths paths = parse_cgroup_paths(stray + "0::/a:b.service\n", CgroupLayout::v2);
    EXPECT_EQ(paths.unit, "/a:b.service") << stray;
    EXPECT_EQ(paths.memory, "/a:b.service") << stray;
    EXPECT_EQ(paths.v1_freezer, "") << stray;
  }
}

TEST(CgroupPaths, AProcessThatIsGoneIsInNoCgroup) {
  EXPECT_EQ(parse_cgroup_paths("", CgroupLayout::v2).unit, "");
  EXPECT_EQ(parse_cgroup_paths("nonsense\n0:\n", CgroupLayout::v1_or_hybrid).unit, "");
}

}  // namespace
}  // namespace watchdog
