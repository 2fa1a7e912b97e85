// What keeps a resampling from aliasing when it shrinks.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace starfeed {

// From this factor up, linear interpolation is filter enough.
inline constexpr double kLeastUnfilteredFactor = 0.7;

// For pixels that lie `step` source pixels apart: the offsets at which to interpolate, and then
// take the mean. They spread as far as a mean over the step's area would.
inline std::vector<double> low_pass_offsets(double step, int most) {
  constexpr double kRounding = 1e-9;
  if (step * kLeastUnfilteredFactor <= 1 + kRounding) return {0};
  const double count = std::min<double>(std::ceil(step - kRounding), most);
  const double spacing = std::sqrt((step * step - 1) / (count * count - 1));
  std::vector<double> offsets(static_cast<size_t>(count));
  for (size_t i = 0; i < offsets.size(); ++i)
    offsets[i] = spacing * (static_cast<double>(i) - (count - 1) / 2);
  return offsets;
}

}  // namespace starfeed
