// Quantiles by rank, without interpolation.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace starfeed {

// The upper one of two, and 0 if there is none.
template <class T>
T quantile_of(std::vector<T> values, double quantile) {
  if (values.empty()) return 0;
  const auto rank = values.begin() + std::lround(quantile * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), rank, values.end());
  return *rank;
}

}  // namespace starfeed
