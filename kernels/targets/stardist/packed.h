// StarDist's arrays in their packed form.
#pragma once

#include <cstdint>
#include <vector>

#include "kernels/base/buffer.h"
#include "kernels/targets/target.h"

namespace starfeed::stardist {

// One patch's arrays without the background's zeros, as both back ends produce them. A RayTable's
// distances expand the steps without loss.
struct Packed {
  // The numbers of sections(), from 1.
  enum : uint32_t {
    kForeground = 1,
    kIgnored,
    kProb,
    kDistMask,
    kSteps,
    kClassCodes,
    kClassLengths
  };

  std::vector<Span> foreground;  // Ascending. A pixel's place among these is its "rank".
  std::vector<Span> ignored;     // Ascending.
  Buffer<float> prob;            // By rank.
  Buffer<float> dist_mask;       // By rank, with shape completion; otherwise `prob` is the mask.
  int step_bytes = 1;            // 2 where an object is wide enough for more than 255 steps.
  Buffer<uint8_t> steps;         // [rank][ray], little-endian: the probes that stayed inside.
  RunLengths<int32_t> classes;

  std::vector<PackedTarget::Values> sections() const {
    return {section_of(foreground),     section_of(ignored), std::span(prob),
            std::span(dist_mask),       section_of(steps),   section_of(classes.values),
            section_of(classes.lengths)};
  }
};

// `prob_class` is runs of codes. A code from 0 on is the one channel that is 1.
inline constexpr int32_t kFirstClassCode = -3;

// At [code - kFirstClassCode][channel].
std::vector<float> class_table(int class_count);

// `labels` are those at Spec::class_pixels(), and `classes` are SourceView's. Needs `out.ignored`.
void encode_classes(std::span<const int32_t> labels, std::span<const int32_t> classes, Packed& out);

}  // namespace starfeed::stardist
