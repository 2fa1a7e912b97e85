// The class of each object of one mask.
#pragma once

#include <string>
#include <vector>

#include "kernels/plan/sample_plan.h"
#include "server/config/recipe.h"
#include "server/image/mask.h"

namespace starfeed {

struct ObjectClasses {
  std::string file;              // Where they come from.
  std::vector<int32_t> by_code;  // Empty without data.classes.
};

// An object takes its most frequent value other than 0, and the lowest of a tie. `values` is the
// class image, of the mask's shape. Throws DataError.
ObjectClasses classes_from_image(const std::string& file, const Mask& values, const Mask& mask);

}  // namespace starfeed
