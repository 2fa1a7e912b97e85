#include "kernels/base/half.h"

#include <cmath>
#include <vector>

#include "tests/kernels/every_instruction_set.h"

namespace starfeed {
namespace {

class Halves : public EveryInstructionSet {};
STARFEED_ON_EVERY_INSTRUCTION_SET(Halves);

TEST_P(Halves, RoundsEveryHalfToNearestEven) {
  std::vector<float> values{1e9F, -1e9F, 1e-30F};
  std::vector<Half> expected{0x7BFF, 0xFBFF, 0};
  for (int half = 0; half < 0x7BFF; ++half) {
    const float middle = (from_half(half) + from_half(half + 1)) / 2;
    values.insert(values.end(), {-from_half(half), std::nextafter(middle, 0.F), middle,
                                 std::nextafter(middle, 1e9F)});
    for (const int rounded : {half | 0x8000, half, half + half % 2, half + 1}) {
      expected.push_back(rounded);
    }
  }
  const Buffer<Half> halves = to_halves(values);
  EXPECT_EQ(std::vector(halves.begin(), halves.end()), expected);
}

}  // namespace
}  // namespace starfeed
