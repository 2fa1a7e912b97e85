// Reads a patch from a source image: the one resampling, with the border and the normalisation.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/base/thread_pool.h"
#include "kernels/plan/sample_plan.h"

namespace starfeed::cpu {

// `image` is [z][y][x][channel] and `labels` [z][y][x], both of the patch's shape.
void read_window(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                 ThreadPool& pool, std::span<float> image, std::span<int32_t> labels,
                 int32_t padding_label = kIgnoreLabel);

// What it calls for a geometry with a warp, in warp.cc.
void read_warped(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                 ThreadPool& pool, std::span<float> image, std::span<int32_t> labels,
                 int32_t padding_label);

}  // namespace starfeed::cpu
