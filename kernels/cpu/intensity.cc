#include "kernels/cpu/intensity.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/intensity.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/normal-inl.h"

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {

void scale_shift(ScaleShift op, float* image, int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) image[i] = image[i] * op.scale + op.shift;
}

// Precondition: kNormalBlock divides `begin`.
void add_noise(GaussianNoise op, float* image, int64_t begin, int64_t end) {
  HWY_ALIGN float normals[kNormalBlock];
  for (int64_t first = begin; first < end; first += kNormalBlock) {
    draw_normals(op.key, first, normals);
    const int64_t count = std::min(kNormalBlock, end - first);
    for (int64_t i = 0; i < count; ++i) image[first + i] += op.sigma * normals[i];
  }
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cpu {
namespace {
constexpr int64_t kValuesPerTask = 1 << 18;
}

HWY_EXPORT(scale_shift);
void apply(const ScaleShift& op, std::span<float> image, ThreadPool& pool) {
  pool.parallel_for(std::ssize(image), kValuesPerTask, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(scale_shift)(op, image.data(), begin, end);
  });
}

HWY_EXPORT(add_noise);
void apply(const GaussianNoise& op, std::span<float> image, ThreadPool& pool) {
  pool.parallel_for(std::ssize(image), kValuesPerTask, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(add_noise)(op, image.data(), begin, end);
  });
}

}  // namespace starfeed::cpu
#endif
