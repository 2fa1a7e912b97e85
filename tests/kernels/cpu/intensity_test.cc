#include <Random123/philox.h>

#include <cmath>
#include <numbers>
#include <vector>

#include "kernels/cpu/render.h"
#include "tests/kernels/every_instruction_set.h"

namespace starfeed {
namespace {

class Intensity : public EveryInstructionSet {
 protected:
  std::vector<float> applied(const IntensityOp& op, const Vec3& shape, std::vector<float> image) {
    const std::vector<float> pixels = image;
    const std::vector<uint8_t> codes(volume(shape));
    const std::vector<Normalization> channels(image.size() / codes.size());
    std::vector<int32_t> labels(codes.size());
    cpu::Scratch scratch;
    cpu::render({{shape, pixels.data(), channels, codes.data()}, {}, {op}}, shape, pool_, image,
                labels, scratch);
    return image;
  }

  std::vector<float> noise(int count) {
    return applied({GaussianNoise{1, {123, 456}}}, {1, 1, count}, std::vector<float>(count, 0));
  }
};
STARFEED_ON_EVERY_INSTRUCTION_SET(Intensity);

TEST_P(Intensity, ScalesThenShifts) {
  EXPECT_EQ(applied({ScaleShift{3, -1}}, {1, 1, 37}, std::vector<float>(37, 2)),
            std::vector<float>(37, 5));
}

TEST_P(Intensity, StretchesAnotherChannelByAboutItsPercentiles) {
  constexpr int kPixels = 10'000;
  std::vector<float> image;
  for (int i = 0; i < kPixels; ++i)
    image.insert(image.end(), {5 + 0.01F * static_cast<float>(i), 7});
  const std::vector<float> stretched = applied({Stretch{0, -1, 3}, 1}, {1, 100, 100}, image);
  EXPECT_NEAR(stretched[2 * 100 + 1], -1, 0.04);
  EXPECT_NEAR(stretched[2 * 5000 + 1], 1, 0.04);
  EXPECT_NEAR(stretched[2 * 9980 + 1], 3, 0.01);
  EXPECT_EQ(stretched[0], image[0]);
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
  use_instruction_set(instruction_sets().front());
  EXPECT_EQ(noise(100'003), here);
}

TEST_P(Intensity, ImpulsesFollowRandom123sPhilox) {
  const std::vector<float> values = applied({ImpulseNoise{0.25F, -2, 3, {123, 456}}},
                                            {1, 1, 300'001}, std::vector<float>(300'001, 1));
  for (uint32_t i = 0; i < values.size(); ++i) {
    const auto words = r123::Philox4x32()({{i / 64 * 16 + i % 16, 0, 0, 0}}, {{123, 456}});
    const double uniform = (words[i / 16 % 4] >> 8) * 0x1p-24;
    const float hit = uniform < 0.875 ? -2 : 3;
    ASSERT_EQ(values[i], uniform < 0.75 ? 1 : hit) << i;
  }
}

TEST_P(Intensity, PowersAreAccurateAtEveryMagnitude) {
  std::vector<float> values;
  for (int i = -300; i < 150; ++i) values.push_back(std::pow(1.2F, static_cast<float>(i)));
  const std::vector<float> roots = applied({Power{0.4F}}, {1, 1, 450}, values);
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_NEAR(roots[i] / std::pow(double{values[i]}, 0.4F), 1, 5e-6) << values[i];
  }
}

TEST_P(Intensity, EveryOpHasTheSameBytesAsOnTheBestTarget) {
  const Vec3 shape{3, 19, 37};
  const std::vector<float> image = noise(3 * static_cast<int>(volume(shape)));
  SmoothField field = SmoothField::splines({2, 3, 4}, shape, 1);
  field.values = noise(24);
  const std::vector<float> taps{0.2F, 0.6F, 0.2F};
  const auto kernel = std::make_shared<DenseKernel>(DenseKernel{{3, 5, 7}, noise(105)});
  for (const IntensityOp::Kind& kind : std::vector<IntensityOp::Kind>{
           ShotNoise{17, {1, 2}}, Power{1.7F}, Clip{0, 1},
           Gain{std::make_shared<SmoothField>(field)}, Contrast{1.3F},
           Blur{{taps, taps, taps}, -0.7F, {}}, Convolution{kernel, {}}, Coarsen{{2, 7, 11}},
           ColourMatrix{
               {2, 0, 1}, {{{1, 0.1F, 0, 0.2F}, {0, 1, 0.3F, 0}, {0.2F, 0, 1, 0}}}, true}}) {
    use_instruction_set(GetParam());
    const std::vector<float> here = applied({kind, 1}, shape, image);
    use_instruction_set(instruction_sets().front());
    EXPECT_NE(here, image) << kind.index();
    EXPECT_EQ(applied({kind, 1}, shape, image), here) << kind.index();
  }
}

}  // namespace
}  // namespace starfeed
