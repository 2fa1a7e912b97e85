// Turns predicted star distances into objects, by non-maximum suppression (Schmidt et al. 2018).
#pragma once

#include "kernels/targets/stardist/decoder/star_shape.h"

namespace starfeed::stardist {

struct Candidates {
  int dimensions;
  Vec3 shape;
  std::span<const std::array<float, 3>> rays;
  std::span<const Face> faces;
  std::span<const Vec3> centres;  // Within the shape, the likeliest first.
  const float* distances;         // Finite, as [candidate][ray].
};

// A candidate is kept unless it and an earlier one that was kept overlap by more than `threshold`
// of the smaller. Those get the labels 1, 2 and so on, with the earlier on top, and each entry of
// `areas` the number of its candidate's pixels. One that is wholly hidden gets no label. Both
// arrays must be 0 at first. The result does not depend on `threads`.
void decode(const Candidates& candidates, float threshold, int threads, int32_t* labels,
            int64_t* areas);

}  // namespace starfeed::stardist
