// Makes each copy of an object an object of its own.
#pragma once

#include "server/config/recipe.h"
#include "server/image/source_image.h"

namespace starfeed {

// Of the objects that a sample pastes and reflects.
inline constexpr int64_t kMostNewIds =
    int64_t{kMaxSteps} * PasteObjectsStep::kMost + kMaxPatchPixels;

// This id and the kMostNewIds after it are not in the mask.
int64_t first_new_id(const Mask& mask);

// Gives a new label to each reflection of an object that the patch may show. One that an object
// meets without a seam is a part of that object instead. Null if there is no reflection. The ids
// are left to the caller.
std::shared_ptr<Reflections> find_reflections(const SourceImage& image, const Geometry& geometry,
                                              const Vec3& patch);

// Of a label in a patch of that image.
inline int64_t id_of(int32_t label, const SourceImage& image, const SourceView& view) {
  if (label <= view.object_count) return image.id_of(label);
  return view.reflections->first_id + (label - view.object_count - 1);
}

}  // namespace starfeed
