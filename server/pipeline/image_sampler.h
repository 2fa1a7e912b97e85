// Draws which image a sample comes from, and for class balance which of its objects.
#pragma once

#include <span>
#include <vector>

#include "server/config/recipe.h"
#include "server/data/source_image.h"
#include "server/pipeline/random.h"

namespace starfeed {

class ImageSampler {
 public:
  struct Choice {
    const SourceImage* image;
    int32_t object = 0;  // The code of one that the window must show, or 0.
  };

  // The images must outlive it. Throws ConfigError if they leave nothing to draw.
  ImageSampler(std::span<const SourceImage> images, const Sampling& sampling, Split split);

  Choice choose(uint64_t seed, Split split, uint64_t sample) const;

 private:
  std::span<const SourceImage> images_;
  double class_balance_;
  std::vector<double> totals_;                 // The weights up to each image, unless uniform.
  std::vector<std::vector<Choice>> by_class_;  // Of the classes that occur.
};

}  // namespace starfeed
