// Reads a patch from a source image: the one resampling, with the border and the normalisation.
#pragma once

#include "kernels/base/strip.h"
#include "kernels/plan/sample_plan.h"

namespace starfeed::cpu {

// The source and the geometry must outlive a reader. This one moves pixels exactly.
StripReader window_reader(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                          int32_t padding_label);

// For a geometry with a warp, in warp.cc.
StripReader warp_reader(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                        int32_t padding_label);

}  // namespace starfeed::cpu
