#include "kernels/cpu/intensity.h"

#include <Random123/philox.h>

#include <cmath>
#include <numbers>
#include <vector>

#include "tests/kernels/every_target.h"

namespace starfeed {
namespace {

class Intensity : public EveryTarget {
 protected:
  std::vector<float> noise(size_t count) {
    std::vector<float> image(count, 0);
    cpu::apply(GaussianNoise{1, {123, 456}}, image, pool_);
    return image;
  }
};
STARFEED_ON_EVERY_TARGET(Intensity);

TEST_P(Intensity, ScalesThenShifts) {
  std::vector<float> image(37, 2);
  cpu::apply(ScaleShift{3, -1}, image, pool_);
  EXPECT_EQ(image, std::vector<float>(37, 5));
}

TEST_P(Intensity, NoiseIsBoxMullerOfRandom123sPhilox) {
  const std::vector<float> values = noise(300'001);
  for (uint32_t i = 0; i < values.size(); ++i) {
    const auto words = r123::Philox4x32()({{i / 64 * 16 + i % 16, 0, 0, 0}}, {{123, 456}});
    const uint32_t word = i / 16 % 4;
    const double radius = std::sqrt(-2 * std::log(((words[word & 2] >> 8) + 1) * 0x1p-24));
    const double angle = static_cast<int32_t>(words[word | 1]) * std::numbers::pi * 0x1p-32;
    const double cosine = words[word | 1] % 2 == 0 ? std::cos(angle) : -std::cos(angle);
    ASSERT_NEAR(values[i], radius * (word % 2 == 0 ? cosine : std::sin(angle)), 1e-5) << i;
  }
}

TEST_P(Intensity, NoiseHasTheSameBytesAsOnTheBestTarget) {
  const std::vector<float> here = noise(100'003);
  cpu::use_simd_target(cpu::simd_targets().front());
  EXPECT_EQ(noise(here.size()), here);
}

}  // namespace
}  // namespace starfeed
