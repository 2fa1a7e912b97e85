// What the training objects look like.
#pragma once

#include "server/config/steps/step_context.h"
#include "server/dataset/object_samples.h"

namespace starfeed {

// By how the objects stand out from their surroundings. Fluorescence, if there is nothing to go by.
ImageKind find_image_kind(std::span<const SampledImage> samples);

// For generated cells: the range over the images, widened. With fewer images it is widened more,
// since they show less of what the next image may hold. `facts` has the kind and the anisotropy.
CellTraits measure_traits(std::span<const SampledImage> samples, const DataFacts& facts,
                          bool has_unit_range);

}  // namespace starfeed
