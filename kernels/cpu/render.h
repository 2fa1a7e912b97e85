// Carries out a plan on the CPU. Each strip goes from the source through the pointwise ops to the
// image in one pass. Only a filter, which needs a whole channel, takes another.
#pragma once

#include <span>

#include "kernels/base/buffer.h"
#include "kernels/base/stages.h"
#include "kernels/base/thread_pool.h"
#include "kernels/plan/sample_plan.h"

namespace starfeed::cpu {

struct Scratch {
  Buffer<float> channels;
  Buffer<uint8_t> is_image;
  std::array<Buffer<float>, 2> of_filters;
};

// `image` is [z][y][x][channel] and `labels` [z][y][x], both of the patch's shape. The first pass
// counts as Stage::kWindow.
void render(const SamplePlan& plan, const Vec3& patch, ThreadPool& pool, std::span<float> image,
            std::span<int32_t> labels, Scratch& scratch, StageTimer timer = StageTimer());

// Without any op.
void read_window(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                 ThreadPool& pool, std::span<float> image, std::span<int32_t> labels);

}  // namespace starfeed::cpu
