#include "kernels/targets/stardist/rays.h"

#include <cmath>
#include <numbers>

namespace starfeed::stardist {

// The precision and order of operations are StarDist's: the last bit of a step decides ties.

std::vector<Ray> planar_rays(int count) {
  const auto spacing = static_cast<float>(2 * std::numbers::pi / count);
  std::vector<Ray> rays(count);
  for (int k = 0; k < count; ++k) {
    const float angle = static_cast<float>(k) * spacing;
    rays[k] = {0.0F, std::sin(angle), std::cos(angle)};
  }
  return rays;
}

std::vector<Ray> golden_spiral_rays(int count, const std::array<double, 3>& anisotropy) {
  const double golden_angle = (3 - std::sqrt(5.0)) * std::numbers::pi;
  std::vector<Ray> rays(count);
  for (int k = 0; k < count; ++k) {
    const double height = k == count - 1 ? 1.0 : k * (2.0 / (count - 1)) - 1;
    const double radius = std::sqrt(1 - height * height);
    const double z = height / anisotropy[0];
    const double y = radius * std::sin(golden_angle * k) / anisotropy[1];
    const double x = radius * std::cos(golden_angle * k) / anisotropy[2];
    const double length = std::sqrt(z * z + y * y + x * x);
    rays[k] = {static_cast<float>(z / length), static_cast<float>(y / length),
               static_cast<float>(x / length)};
  }
  return rays;
}

}  // namespace starfeed::stardist
