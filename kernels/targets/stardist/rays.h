// StarDist's ray directions. A ray is the (z, y, x) step that it takes from probe to probe.
#pragma once

#include <array>
#include <vector>

namespace starfeed::stardist {

using Ray = std::array<float, 3>;

// Evenly spaced in the plane, from +x towards +y (Schmidt et al. 2018).
std::vector<Ray> planar_rays(int count);

// The Fibonacci lattice on the sphere, squeezed by the anisotropy (Weigert et al. 2020).
// Precondition: count >= 2.
std::vector<Ray> golden_spiral_rays(int count, const std::array<double, 3>& anisotropy);

}  // namespace starfeed::stardist
