// Labels that a client made, as a source that the back ends can make targets from.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "server/config/recipe.h"
#include "server/image/source_image.h"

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

// Whether marked holes lie in the box.
bool has_holes_in(const SourceImage& image, const Box& box);

// A patch cannot tell which of its background the whole image has as holes, since its edge cuts
// some open. But if an augmenter has left the labels as they were, the sample knows. `marked` are
// the sample's, from `original` and `view`. Null if `labels` differ from them.
std::shared_ptr<SourceImage> source_if_unchanged(const GivenLabels& labels, const Recipe& recipe,
                                                 const SourceImage& original,
                                                 const SourceView& view,
                                                 std::span<const int32_t> marked);

}  // namespace starfeed
