// The ops that sample a random number for each pixel.
#include <cmath>

#include "kernels/cpu/intensity.h"
#include "kernels/cpu/reproducible_math.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/noise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/random-inl.h"

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {

// Precondition, here and below: kRandomBlock divides `begin`.
void add_noise(GaussianNoise op, float* values, int64_t begin, int64_t end) {
  HWY_ALIGN float normals[kRandomBlock];
  for (int64_t first = begin; first < end; first += kRandomBlock) {
    sample_normals(op.key, first, normals);
    const int64_t count = std::min(kRandomBlock, end - first);
    for (int64_t i = 0; i < count; ++i) {
      values[first + i] = saturate(values[first + i] + op.sigma * normals[i]);
    }
  }
}

HWY_INLINE float large_poisson(float mean, float w) {
  const float root = std::sqrt(mean);
  const float q = w * w;
  const float last = (-8.F / 405 + q * (7.F / 810 + q * (1.F / 270))) / root;
  const float rest = (last - w * (1.F / 36 + q * (1.F / 72))) / root;
  return greater(std::floor(mean + (root * w + (1.F / 3 + q * (1.F / 6) + rest))), 0);
}

// Replaces the counts of the small means. All of a block step through their terms together.
HWY_INLINE void small_poisson(const float* HWY_RESTRICT means, float* HWY_RESTRICT uniforms,
                              float* HWY_RESTRICT counts) {
  constexpr float kNegligible = 1e-9F;  // Rounding may keep the terms from adding up to 1.
  HWY_ALIGN float terms[kRandomBlock];
  for (int i = 0; i < kRandomBlock; ++i) {
    const bool small = means[i] < ShotNoise::kSmallMean;
    terms[i] = small ? reproducible_exp(-means[i]) : 0;
    counts[i] = small ? 0 : counts[i];
  }
  for (int k = 1, going = 1; going != 0; ++k) {
    const float reciprocal = 1.0F / static_cast<float>(k);
    going = 0;
    for (int i = 0; i < kRandomBlock; ++i) {
      uniforms[i] -= terms[i];
      const bool goes_on = lesser(uniforms[i], terms[i] - kNegligible) > 0;
      counts[i] += goes_on ? 1 : 0;
      terms[i] *= goes_on ? means[i] * reciprocal : 0;
      going |= goes_on ? 1 : 0;
    }
  }
}

void count_photons(ShotNoise op, float* values, int64_t begin, int64_t end) {
  HWY_ALIGN float means[kRandomBlock];
  HWY_ALIGN float numbers[kRandomBlock];
  HWY_ALIGN float counts[kRandomBlock];
  for (int64_t first = begin; first < end; first += kRandomBlock) {
    float* block = values + first;
    const int64_t count = std::min(kRandomBlock, end - first);
    for (int64_t i = 0; i < count; ++i) means[i] = greater(block[i], 0) * op.photons;
    std::fill(means + count, means + kRandomBlock, 0.0F);
    sample_normals(op.key, first, numbers);
    for (int i = 0; i < kRandomBlock; ++i) {
      counts[i] = large_poisson(greater(means[i], ShotNoise::kSmallMean), numbers[i]);
    }
    sample_uniforms({op.key[0], ~op.key[1]}, first, numbers);
    small_poisson(means, numbers, counts);
    for (int64_t i = 0; i < count; ++i) {
      block[i] = saturate(counts[i] / op.photons + lesser(block[i], 0));
    }
  }
}

void hit_pixels(ImpulseNoise op, float* values, int64_t begin, int64_t end) {
  const float low_from = 1 - op.share;
  const float high_from = 1 - op.share * 0.5F;
  HWY_ALIGN float uniforms[kRandomBlock];
  for (int64_t first = begin; first < end; first += kRandomBlock) {
    sample_uniforms(op.key, first, uniforms);
    const int64_t count = std::min(kRandomBlock, end - first);
    for (int64_t i = 0; i < count; ++i) {
      const float hit = uniforms[i] >= high_from ? op.high : op.low;
      values[first + i] = uniforms[i] >= low_from ? hit : values[first + i];
    }
  }
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cpu {
namespace {
constexpr int64_t kValuesPerTask = 1 << 18;
}

HWY_EXPORT(add_noise);
void apply(const GaussianNoise& op, const ChannelView& view) {
  view.pool.parallel_for(view.size(), kValuesPerTask, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(add_noise)(op, view.values, begin, end);
  });
}

HWY_EXPORT(count_photons);
void apply(const ShotNoise& op, const ChannelView& view) {
  view.pool.parallel_for(view.size(), kValuesPerTask, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(count_photons)(op, view.values, begin, end);
  });
}

HWY_EXPORT(hit_pixels);
void apply(const ImpulseNoise& op, const ChannelView& view) {
  view.pool.parallel_for(view.size(), kValuesPerTask, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(hit_pixels)(op, view.values, begin, end);
  });
}

}  // namespace starfeed::cpu
#endif
