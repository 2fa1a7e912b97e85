// Renders generated cells on the CPU.
#pragma once

#include <span>

#include "kernels/base/thread_pool.h"
#include "kernels/plan/scene.h"

namespace starfeed::synthetic {

// `planes` is [channel][z][y][x] and `labels` [z][y][x], both of the patch's shape.
void render_scene(const Scene& scene, const Vec3& patch, ThreadPool& pool, std::span<float> planes,
                  std::span<int32_t> labels);

}  // namespace starfeed::synthetic
