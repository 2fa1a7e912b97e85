// The CPU's kernel for each IntensityOp.
#pragma once

#include <span>

#include "kernels/sample_plan.h"
#include "kernels/thread_pool.h"

namespace starfeed::cpu {

void apply(const ScaleShift& op, std::span<float> image, ThreadPool& pool);
void apply(const GaussianNoise& op, std::span<float> image, ThreadPool& pool);

}  // namespace starfeed::cpu
