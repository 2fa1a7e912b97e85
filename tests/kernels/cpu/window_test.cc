#include "kernels/cpu/render.h"

#include <algorithm>
#include <random>
#include <vector>

#include "tests/kernels/every_instruction_set.h"
#include "tests/kernels/reference_targets.h"

namespace starfeed {
namespace {

// The flat source pixel that a patch pixel shows, or -1 if it is ignored.
int64_t source_pixel(const Vec3& pixel, const Vec3& patch, const Vec3& shape, const Geometry& map) {
  Vec3 at = map.origin;
  for (int axis = 0; axis < 3; ++axis) {
    at[map.source_axis[axis]] += map.reversed[axis] ? patch[axis] - 1 - pixel[axis] : pixel[axis];
  }
  for (int axis = 0; axis < 3; ++axis) {
    while (at[axis] < 0 || at[axis] >= shape[axis]) {
      if (map.border == Border::kIgnore) return -1;
      at[axis] = at[axis] < 0 ? -at[axis] : 2 * (shape[axis] - 1) - at[axis];
      if (shape[axis] == 1) at[axis] = 0;
    }
  }
  return flat_index(shape, at[kZ], at[kY], at[kX]);
}

class Window : public EveryInstructionSet {
 protected:
  template <class Pixel, class Code>
  void check_random_window(std::mt19937& random) {
    const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
    Geometry map;
    std::shuffle(map.source_axis.begin(), map.source_axis.end(), random);
    map.border = below(2) == 0 ? Border::kMirror : Border::kIgnore;
    const Vec3 patch{1 + below(3), 1 + below(40), 1 + below(80)};
    Vec3 shape = map.window_shape(patch);
    const bool inside = below(3) > 0;
    for (int axis = 0; axis < 3; ++axis) {
      const int spare = below(5);
      map.origin[axis] = inside ? below(spare + 1) : below(10) - 6;
      shape[axis] = inside ? shape[axis] + spare : shape[axis] / 2 + 1 + spare;
      map.reversed[axis] = below(2) == 0;
    }

    const std::vector<Normalization> all_channels{{3, 7}, {-1, 0.3F}, {0, 1}};
    const std::span channels = std::span(all_channels).first(below(2) == 0 ? 1 : 1 + below(3));
    std::vector<Pixel> pixels(volume(shape) * channels.size());
    std::vector<Code> codes(volume(shape));
    for (Pixel& value : pixels) value = static_cast<Pixel>(below(1 << 16));
    for (Code& code : codes) code = static_cast<Code>(below(202));

    std::vector<float> expected_image;
    std::vector<int32_t> expected_labels;
    reference::for_each_pixel(patch, {1, 1, 1}, [&](const Vec3& pixel) {
      const int64_t from = source_pixel(pixel, patch, shape, map);
      expected_labels.push_back(from < 0 || codes[from] == 201 ? -1
                                                               : static_cast<int>(codes[from]));
      for (size_t c = 0; c < channels.size(); ++c) {
        const float value = from < 0 ? channels[c].offset : pixels[from * channels.size() + c];
        expected_image.push_back((value - channels[c].offset) / channels[c].range);
      }
    });

    std::vector<float> image(expected_image.size(), 99);
    std::vector<int32_t> labels(expected_labels.size(), 99);
    cpu::read_window({shape, pixels.data(), channels, codes.data(), 200}, map, patch, pool_, image,
                     labels);
    ASSERT_EQ(image, expected_image);
    ASSERT_EQ(labels, expected_labels);
  }
};
STARFEED_ON_EVERY_INSTRUCTION_SET(Window);

TEST_P(Window, ReadsAnyFlipTurnBorderAndType) {
  for (int seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    check_random_window<uint8_t, uint8_t>(random);
    check_random_window<int8_t, uint16_t>(random);
    check_random_window<uint16_t, uint16_t>(random);
    check_random_window<int16_t, uint8_t>(random);
    check_random_window<float, uint32_t>(random);
  }
}

}  // namespace
}  // namespace starfeed
