// Labels that a client made, as a source that the back ends can make targets from.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "server/config/recipe.h"
#include "server/data/source_image.h"

namespace starfeed {

using ClassesById = std::unordered_map<int64_t, int32_t>;

// A flat patch, run-length coded.
struct GivenLabels {
  std::vector<int64_t> ids;
  std::vector<uint32_t> lengths;
  std::optional<ClassesById> classes;
};

// Of the patch's size, with a blank image. Ids without `classes` have those that they have in
// `original`, or among its `reflections`, which may be null. Throws DataError.
SourceImage source_of(const GivenLabels& labels, const Recipe& recipe, const SourceImage& original,
                      const Reflections* reflections);

}  // namespace starfeed
