#pragma once

#include <gtest/gtest.h>

#include <string>

#include "kernels/base/simd.h"
#include "kernels/base/thread_pool.h"

namespace starfeed {

// A suite that derives from this runs once on each SIMD target that the machine has.
class EveryInstructionSet : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    ASSERT_TRUE(use_instruction_set(GetParam()));
    ASSERT_EQ(current_instruction_set(), GetParam());
  }

  ThreadPool pool_{2};
};

#define STARFEED_ON_EVERY_INSTRUCTION_SET(suite)                               \
  INSTANTIATE_TEST_SUITE_P(Simd, suite, testing::ValuesIn(instruction_sets()), \
                           [](const auto& target) { return target.param; })

}  // namespace starfeed
