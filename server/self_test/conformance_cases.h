// The cases on which a device is compared with the CPU.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/self_test/generated_data.h"

namespace starfeed {

// A device's division, root, logarithm and sine need not round as the CPU's do.
inline constexpr double kProbTolerance = 1e-6;
inline constexpr double kPlainTolerance = 1e-5;
// Sums are taken in another order too. Positions in a large patch then differ by up to 1e-4 pixels.
inline constexpr double kSmallPatchTolerance = 1e-4;
inline constexpr double kAnyPatchTolerance = 1e-3;

struct ConformanceCase {
  std::string_view name;
  GeneratedData data;
  std::string recipe;
  double tolerance = kPlainTolerance;
};

// Small, so that a simulator that checks every access can run them too.
std::vector<ConformanceCase> conformance_cases();

}  // namespace starfeed
