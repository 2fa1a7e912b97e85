// Sampled which image a sample comes from, and for class balance which of its objects.
#pragma once

#include <span>
#include <vector>

#include "server/config/recipe.h"
#include "server/image/source_image.h"
#include "server/pipeline/class_balance.h"

namespace starfeed {

class ImageSampler {
 public:
  using Choice = ClassBalance::Choice;

  // The images must outlive it. Throws ConfigError if they leave nothing to pick.
  ImageSampler(std::span<const SourceImage> images, const Recipe& recipe, Split split);

  Choice choose(uint64_t seed, Split split, uint64_t sample) const;

 private:
  std::span<const SourceImage> images_;
  double class_balance_;
  std::vector<double> totals_;  // The weights up to each image, unless uniform.
  std::optional<ClassBalance> balance_;
};

}  // namespace starfeed
