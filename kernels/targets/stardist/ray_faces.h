// The faces of the star-convex shape that a pixel's distances stand for.
#pragma once

#include <array>
#include <vector>

#include "kernels/plan/geometry.h"
#include "kernels/targets/stardist/spec.h"

namespace starfeed::stardist {

// The cone between three rays, or in 2D between two.
struct RayFace {
  std::array<size_t, 3> rays;
  // Turns an offset into the distances along those rays that add up to it. In 2D the last is 0.
  Matrix to_rays;

  // The share of the way to the surface at which the offset lies; infinite outside of the cone.
  double reach(const Vector& offset, const float* distances) const;
};

// In 3D they are those of the rays' convex hull in physical space, as in StarDist.
std::vector<RayFace> ray_faces(const Spec& spec);

}  // namespace starfeed::stardist
