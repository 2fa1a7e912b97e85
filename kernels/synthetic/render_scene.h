// Renders generated cells on the CPU.
#pragma once

#include "kernels/base/strip.h"
#include "kernels/plan/scene.h"

namespace starfeed::synthetic {

// The scene must outlive it.
StripReader scene_reader(const Scene& scene, const Vec3& patch);

}  // namespace starfeed::synthetic
