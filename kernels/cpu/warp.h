// read_window for a geometry with a warp.
#pragma once

#include "kernels/base/thread_pool.h"
#include "kernels/plan/sample_plan.h"

namespace starfeed::cpu {

void read_warped(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                 ThreadPool& pool, std::span<float> image, std::span<int32_t> labels,
                 int32_t padding_label);

}  // namespace starfeed::cpu
