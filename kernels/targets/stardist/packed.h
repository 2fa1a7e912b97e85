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
  std::vector<int32_t> class_codes;
  std::vector<uint32_t> class_lengths;

  std::vector<PackedTarget::Values> sections() const {
    return {section_of(foreground),   section_of(ignored), std::span(prob),
            std::span(dist_mask),     section_of(steps),   section_of(class_codes),
            section_of(class_lengths)};
  }
};

}  // namespace starfeed::stardist
