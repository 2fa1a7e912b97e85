// The source that generates cells: a sample is a pure function of the recipe and its number.
#pragma once

#include <memory>

#include "server/augment/random.h"
#include "server/config/recipe.h"
#include "server/image/source_image.h"

namespace starfeed {

struct GeneratedSample {
  // Its name is the look's. It has the objects' ids and classes, but no pixels.
  std::shared_ptr<const SourceImage> source;
  SamplePlan plan;  // With the optics of the look, and none of the recipe's steps.
};

GeneratedSample generate_sample(const Recipe& recipe, Split split, uint64_t number);

}  // namespace starfeed
