// Everything that was drawn at random for one sample. The host makes plans; a back end carries them
// out and draws nothing itself.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "kernels/plan/geometry.h"
#include "kernels/plan/intensity_ops.h"

namespace starfeed {

// In a patch's labels 0 is background, positive values are objects, and this is "ignore".
inline constexpr int32_t kIgnoreLabel = -1;
// For shape completion, this is added to the label of a component that the source's edge cuts.
inline constexpr int32_t kCutMark = 1 << 30;

constexpr int32_t without_mark(int32_t label) { return label - (label >= kCutMark ? kCutMark : 0); }

inline constexpr int32_t kNoClass = -1;

// A stored value becomes (value - offset) / range.
struct Normalization {
  float offset = 0;
  float range = 1;
};

using PixelPointer =
    std::variant<const uint8_t*, const int8_t*, const uint16_t*, const int16_t*, const float*>;
using LabelPointer = std::variant<const uint8_t*, const uint16_t*, const uint32_t*>;

// A source image and its mask, or at least the footprint of a patch in them, as they are stored.
struct SourceView {
  Vec3 shape{};
  PixelPointer pixels{};                           // [z][y][x][channel]
  std::span<const Normalization> normalization{};  // One per channel.
  // [z][y][x]: 0, an object from 1 to object_count, or one more for "ignore". In a component that
  // touches the edge of a 2D image, it is the code for "ignore" plus the object.
  LabelPointer labels{};
  int32_t object_count = 0;
  uint64_t key = 0;      // Equal only for equal contents, so that a device can keep them.
  int32_t cut_mark = 0;  // Or kCutMark.
  std::span<const int32_t> classes{};   // By object, or kNoClass. Empty if the data has none.
  std::shared_ptr<const void> owner{};  // Of arrays that are read for one sample.

  int channels() const { return static_cast<int>(normalization.size()); }
  int32_t patch_label(uint32_t stored) const {
    const auto code = static_cast<int32_t>(stored);
    const int32_t cut = code - (object_count + 1);
    return cut < 0 ? code : cut == 0 ? kIgnoreLabel : cut + cut_mark;
  }
};

struct SamplePlan {
  SourceView source;
  Geometry geometry;
  std::vector<IntensityOp> intensity;  // In order.
};

}  // namespace starfeed
