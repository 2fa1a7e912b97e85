// How well star-convex shapes can stand for the objects: a bound on what a network can learn.
#pragma once

#include <span>

#include "kernels/labels/object_shape.h"
#include "kernels/targets/stardist/spec.h"

namespace starfeed::stardist {

// By the intersection over union between an object and the shape that the distances from its
// centre give.
struct StarFit {
  double mean = 1;
  double poor_share = 0;  // Of the objects, those that fit poorly though they are not tiny.
};

// Nothing if there is no object. Only the rays and the anisotropy of `spec` count.
std::optional<StarFit> star_fit(std::span<const ObjectShape> objects, Spec spec);

}  // namespace starfeed::stardist
