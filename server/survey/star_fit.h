// How well star-convex shapes can stand for the objects: a bound on what a network can learn.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "kernels/targets/stardist/spec.h"
#include "server/data/source_image.h"

namespace starfeed {

// By the intersection over union between an object and the shape that the distances from its
// centre give.
struct StarFit {
  double mean = 1;
  double poor_share = 0;  // Of the objects, those that fit poorly though they are not tiny.

  // What to do, if so many fit poorly that another target suits the data.
  std::optional<std::string> advice() const;
};

// Over a few hundred objects. Nothing if there is none. Only the rays and the anisotropy of `spec`
// count.
std::optional<StarFit> star_fit(std::span<const SourceImage> images, const stardist::Spec& spec);

}  // namespace starfeed
