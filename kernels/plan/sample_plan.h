// Everything that was chosen at random for one sample. The host makes plans; a back end carries
// them out and chooses nothing itself.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "kernels/plan/geometry.h"
#include "kernels/plan/intensity_ops.h"
#include "kernels/plan/reflections.h"

namespace starfeed {

struct Scene;

inline constexpr int32_t kNoClass = -1;

// What all patches of a stream have in common.
struct PatchSpec {
  int dimensions = 2;
  Vec3 shape{1, 1, 1};
};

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
  // touches the edge of a 2D image, it is the code for "ignore" plus the object. In a hole that
  // is marked, it is twice that code plus the object around it.
  LabelPointer labels{};
  int32_t object_count = 0;
  uint64_t key = 0;      // Equal only for equal contents, so that a device can keep them.
  int32_t cut_mark = 0;  // Or kCutMark.
  std::span<const int32_t> classes{};   // By label, or kNoClass. Empty if the data has none.
  std::shared_ptr<const void> owner{};  // Of arrays that are read for one sample.
  int32_t hole_mark = 0;                // Or kHoleMark. Without it, holes are background.
  // Null if the patch shows no object's reflection.
  std::shared_ptr<const Reflections> reflections{};

  int channels() const { return static_cast<int>(normalization.size()); }
  int32_t highest_label() const {
    return object_count + (reflections ? static_cast<int32_t>(reflections->originals.size()) : 0);
  }
  // Enough for patch_label. A loop is vectorised only with a copy that its stores cannot change.
  SourceView label_coding() const {
    return {.object_count = object_count, .cut_mark = cut_mark, .hole_mark = hole_mark};
  }
  int32_t patch_label(uint32_t stored) const {
    const auto code = static_cast<int32_t>(stored);
    const int32_t cut = code - (object_count + 1);
    const int32_t hole = cut - (object_count + 1);
    if (hole > 0) return hole_mark != 0 ? hole + hole_mark : 0;
    return cut < 0 ? code : cut == 0 ? kIgnoreLabel : cut + cut_mark;
  }
};

struct SamplePlan {
  SourceView source;
  Geometry geometry;
  std::vector<IntensityOp> intensity;  // In order.
  // With one, the sample is generated. Its source has no pixels, and its geometry is not used.
  std::shared_ptr<const Scene> scene{};

  // What a back end first labels the pixels beyond an ignored border with.
  int32_t padding_label() const {
    const auto takes_mean = [](const IntensityOp& op) {
      return std::holds_alternative<Contrast>(op.kind);
    };
    const bool must_tell =
        geometry.border == Border::kIgnore && std::ranges::any_of(intensity, takes_mean);
    return must_tell ? kPaddingLabel : kIgnoreLabel;
  }
};

}  // namespace starfeed
