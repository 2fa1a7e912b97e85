#pragma once

#include <gtest/gtest.h>

#include <string>

#include "kernels/cpu/simd.h"
#include "kernels/thread_pool.h"

namespace starfeed {

// A suite that derives from this runs once on each SIMD target that the machine has.
class EveryTarget : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    ASSERT_TRUE(cpu::use_simd_target(GetParam()));
    ASSERT_EQ(cpu::current_simd_target(), GetParam());
  }

  ThreadPool pool_{2};
};

#define STARFEED_ON_EVERY_TARGET(suite)                                         \
  INSTANTIATE_TEST_SUITE_P(Simd, suite, testing::ValuesIn(cpu::simd_targets()), \
                           [](const auto& target) { return target.param; })

}  // namespace starfeed
