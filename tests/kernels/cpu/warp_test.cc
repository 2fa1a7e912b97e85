#include <cmath>
#include <random>
#include <vector>

#include "kernels/cpu/render.h"
#include "tests/kernels/every_instruction_set.h"
#include "tests/kernels/reference_targets.h"

namespace starfeed {
namespace {

Vector position_of(const Vec3& pixel, const Vec3& patch, const Geometry& map) {
  Vector offset{};
  for (int axis = 0; axis < 3; ++axis) offset[axis] = pixel[axis] - (patch[axis] - 1) / 2.0;
  Vector position = map.warp->matrix * offset;
  for (int axis = 0; axis < 3; ++axis) {
    position[axis] += map.origin[axis] + (patch[axis] - 1) / 2.0 + map.warp->shift[axis];
    for (const SmoothField& field : map.warp->displacements) {
      reference::for_each_pixel(field.points, {1, 1, 1}, [&](const Vec3& point) {
        double term =
            field.values[flat_index(field.points, point[kZ], point[kY], point[kX]) * 3 + axis];
        for (int i = 0; i < 3; ++i) term *= field.weights[i][point[i] * patch[i] + pixel[i]];
        position[axis] += term;
      });
    }
  }
  return position;
}

class Warps : public EveryInstructionSet {
 protected:
  template <class Pixel, class Code>
  void check_random_warp(std::mt19937& random) {
    const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
    const auto within = [&](double size) { return size * (below(2001) - 1000) / 1001; };
    const bool flat = below(2) == 0;
    const Vec3 patch{flat ? 1 : 2 + below(3), 1 + below(20), 1 + below(70)};
    const Vec3 shape{flat ? 1 : 1 + below(30), 1 + below(90), 1 + below(90)};
    Geometry map;
    map.border = below(2) == 0 ? Border::kMirror : Border::kIgnore;
    Warp& warp = map.warp.emplace();
    warp.displacements.assign(below(3), SmoothField::splines({2, 3, 1 + below(7)}, patch, 3));
    const double zoom = below(2) == 0 ? 0.2 : 2;
    for (int axis = flat ? kY : kZ; axis < 3; ++axis) {
      map.origin[axis] = (shape[axis] - patch[axis]) / 2;
      warp.shift[axis] = within(20 * zoom);
      for (double& entry : warp.matrix[axis]) entry = within(zoom);
      for (SmoothField& field : warp.displacements) {
        for (size_t i = axis; i < field.values.size(); i += 3)
          field.values[i] = static_cast<float>(within(2));
      }
    }
    const std::vector<Normalization> channels(1 + below(2), {3, 100});
    std::vector<Pixel> pixels(volume(shape) * channels.size());
    std::vector<Code> codes(volume(shape));
    for (Pixel& value : pixels) value = static_cast<Pixel>(below(100));
    for (Code& code : codes) code = static_cast<Code>(below(102));
    const SourceView source{shape, pixels.data(), channels, codes.data(), 50};

    std::vector<float> image(volume(patch) * channels.size(), 99);
    std::vector<int32_t> labels(volume(patch), 99);
    cpu::read_window(source, map, patch, pool_, image, labels);
    size_t index = 0;
    reference::for_each_pixel(patch, {1, 1, 1}, [&](const Vec3& pixel) {
      const size_t here = index++;
      const Vector at = position_of(pixel, patch, map);
      bool beyond = false;
      double value = 0;
      Vec3 nearest{};
      for (int axis = 0; axis < 3; ++axis) {
        if (std::abs(at[axis] - std::floor(at[axis]) - 0.5) < 1e-3) return;
        nearest[axis] = mirror(static_cast<int>(std::lround(at[axis])), shape[axis]);
        beyond = beyond || nearest[axis] != std::lround(at[axis]);
      }
      reference::for_each_pixel({2, 2, 2}, {1, 1, 1}, [&](Vec3 corner) {
        double weight = 1;
        for (int axis = 0; axis < 3; ++axis) {
          corner[axis] += static_cast<int>(std::floor(at[axis]));
          weight *= 1 - std::abs(corner[axis] - at[axis]);
          corner[axis] = mirror(corner[axis], shape[axis]);
        }
        value +=
            weight *
            pixels[(flat_index(shape, corner[kZ], corner[kY], corner[kX]) + 1) * channels.size() -
                   1];
      });
      const bool ignored = beyond && map.border == Border::kIgnore;
      const auto code =
          static_cast<int>(codes[flat_index(shape, nearest[kZ], nearest[kY], nearest[kX])]);
      ASSERT_EQ(labels[here], ignored || code == 51 ? -1 : code % 51);
      ASSERT_NEAR(image[(here + 1) * channels.size() - 1], ignored ? 0 : (value - 3) / 100, 2e-4);
    });

    std::vector<float> best_image(image.size());
    std::vector<int32_t> best_labels(labels.size());
    use_instruction_set(instruction_sets().front());
    cpu::read_window(source, map, patch, pool_, best_image, best_labels);
    use_instruction_set(GetParam());
    ASSERT_EQ(image, best_image);
    ASSERT_EQ(labels, best_labels);
  }
};
STARFEED_ON_EVERY_INSTRUCTION_SET(Warps);

TEST_P(Warps, InterpolateAnyMapBorderAndTypeWithTheSameBytes) {
  for (int seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    check_random_warp<uint8_t, uint8_t>(random);
    check_random_warp<int8_t, uint16_t>(random);
    check_random_warp<uint16_t, uint16_t>(random);
    check_random_warp<int16_t, uint8_t>(random);
    check_random_warp<float, uint32_t>(random);
  }
}

TEST(SmoothField, StaysWithinItsBound) {
  for (int points = 1; points <= 32; ++points) {
    SmoothField field = SmoothField::splines({1, 1, points}, {1, 1, 500}, 1);
    field.values.assign(points, 1);
    for (int x = 0; x < 500; ++x) {
      double worst = 0;
      for (int point = 0; point < points; ++point)
        worst += std::abs(field.weights[kX][point * 500 + x]);
      ASSERT_LE(worst, field.bound(0) + 1e-6) << points;
    }
  }
}

}  // namespace
}  // namespace starfeed
