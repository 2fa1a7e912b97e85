// Everything that was drawn at random for one sample. The host makes plans; a back end carries them
// out and draws nothing itself.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <variant>
#include <vector>

#include "kernels/shape.h"

namespace starfeed {

// In a patch's labels 0 is background, positive values are objects, and this is "ignore".
inline constexpr int32_t kIgnoreLabel = -1;

// A stored value becomes (value - offset) / range.
struct Normalization {
  float offset = 0;
  float range = 1;
};

using PixelPointer =
    std::variant<const uint8_t*, const int8_t*, const uint16_t*, const int16_t*, const float*>;
using LabelPointer = std::variant<const uint8_t*, const uint16_t*, const uint32_t*>;

// A whole source image and its mask, as they are stored.
struct SourceView {
  Vec3 shape{};
  PixelPointer pixels;                           // [z][y][x][channel]
  std::span<const Normalization> normalization;  // One per channel.
  LabelPointer labels;                           // [z][y][x]
  int32_t object_count = 0;                      // Objects count from 1; above them is "ignore".
  uint64_t key = 0;  // Equal only for equal contents, so that a device can keep them.

  int channels() const { return static_cast<int>(normalization.size()); }
  int32_t patch_label(uint32_t stored) const {
    const auto label = static_cast<int32_t>(stored);
    return label > object_count ? kIgnoreLabel : label;
  }
};

enum class Border { kMirror, kIgnore };

// Reflects without repeating the edge pixel, as often as it takes.
inline int mirror(int position, int size) {
  if (position >= 0 && position < size) return position;
  if (size == 1) return 0;
  const int period = 2 * (size - 1);
  const int folded = std::abs(position) % period;
  return folded < size ? folded : period - folded;
}

// The one map from the patch to the source image, into which all geometric steps compose.
struct Geometry {
  Vec3 origin{};                   // The first pixel of the window in the source.
  Vec3 source_axis{kZ, kY, kX};    // The source axis that each patch axis runs along...
  std::array<bool, 3> reversed{};  // ...and whether it runs backwards.
  Border border = Border::kMirror;

  Vec3 window_shape(const Vec3& patch) const {
    Vec3 shape{};
    for (int axis = 0; axis < 3; ++axis) shape[source_axis[axis]] = patch[axis];
    return shape;
  }
};

// value * scale + shift
struct ScaleShift {
  float scale;
  float shift;
};

// value + sigma * N(0, 1). Value i of the flat image takes word (i / 16) % 4 of Philox4x32-10 at
// counter (i / 64) * 16 + i % 16, whatever the vector width. Words 0 and 1, and 2 and 3, are the
// radius and angle of a Box-Muller pair.
struct GaussianNoise {
  float sigma;
  std::array<uint32_t, 2> key;
};

using IntensityOp = std::variant<ScaleShift, GaussianNoise>;

struct SamplePlan {
  SourceView source;
  Geometry geometry;
  std::vector<IntensityOp> intensity;  // In order.
};

}  // namespace starfeed
