// A warp that folds shows the same pixels twice, under one id.
#pragma once

#include "kernels/plan/geometry.h"

namespace starfeed {

bool may_fold(const Vec3& patch, const Warp& warp);

// Weakens all of the warp's displacements alike, just until no part of the patch folds.
void prevent_folds(const Vec3& patch, Warp& warp);

}  // namespace starfeed
