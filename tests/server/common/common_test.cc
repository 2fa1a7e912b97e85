#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "server/common/resource_limits.h"
#include "server/common/text.h"
#include "server/service/rate_meter.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

TEST(Printable, KeepsTextAndEscapesTheRest) {
  EXPECT_EQ(printable("Zellkern \u00e4 \u6838 {}.tif"), "Zellkern \u00e4 \u6838 {}.tif");
  EXPECT_EQ(printable("a\nb\x1b[31m"), "a\\x0ab\\x1b[31m");
  EXPECT_EQ(printable("\xe4.\xc2\x9b\xed\xa0\x80\xf0"), "\\xe4.\\xc2\\x9b\\xed\\xa0\\x80\\xf0");
  EXPECT_EQ(printable("\U0001F52C\x7f\xc0\xaf\u00a0"), "\U0001F52C\\x7f\\xc0\\xaf\u00a0");
}

class Cgroups : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root_); }

  void write(const fs::path& file, const std::string& text) {
    fs::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text;
  }
  CgroupLimits limits() { return cgroup_limits(root_ / "membership", root_); }

  fs::path root_ = fs::temp_directory_path() / ("starfeed-cgroups-" + std::to_string(getpid()));
};

TEST_F(Cgroups, TheTightestAncestorCounts) {
  write("membership", "0::/job/step\n");
  write("job/step/cpu.max", "max 100000\n");
  write("job/step/memory.max", "4000\n");
  write("job/cpu.max", "250000 100000\n");
  write("job/memory.max", "max\n");
  write("cpu.max", "800000 100000\n");
  EXPECT_EQ(limits().cpus, 2.5);
  EXPECT_EQ(limits().memory_bytes, 4000);
}

TEST_F(Cgroups, Version1CountsToo) {
  write("membership", "5:memory:/\n4:cpu,cpuacct:/docker/1\n");
  write("cpu,cpuacct/docker/1/cpu.cfs_quota_us", "-1\n");
  write("cpu,cpuacct/docker/1/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(limits().cpus, std::nullopt);
  write("cpu,cpuacct/docker/1/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(limits().cpus, 3);
}

TEST(RateMeter, FollowsTheRateAndForgetsIt) {
  auto now = RateMeter::Clock::now();
  RateMeter meter(now);
  for (int i = 0; i < 100; ++i) meter.add(4, now += std::chrono::milliseconds(10));
  EXPECT_NEAR(meter.per_second(now), 400, 4);
  EXPECT_LT(meter.per_second(now + std::chrono::seconds(20)), 0.1);
}

}  // namespace
}  // namespace starfeed
