// How well star-convex shapes can stand for the objects: a bound on what a network can learn.
#pragma once

#include <optional>
#include <span>

#include "kernels/targets/stardist/spec.h"
#include "server/data/source_image.h"

namespace starfeed {

// The mean intersection over union between an object and the shape that the distances from its
// centre give, over a few hundred objects. Nothing if there is none. Only the rays and the
// anisotropy of `spec` count.
std::optional<double> mean_star_fit(std::span<const SourceImage> images,
                                    const stardist::Spec& spec);

}  // namespace starfeed
