// The pointwise ops that sample a random number for each pixel.
//
// Included once per instruction set, after highway.h, so it has no include guard.

#include <cmath>

#include "kernels/base/strip.h"
#include "kernels/cpu/random-inl.h"
#include "kernels/cpu/reproducible_math.h"

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {

// The part of a block of random numbers that a strip uses.
struct RandomBlock {
  int64_t first;  // The block's first number.
  int64_t skipped;
  int64_t count;
  float* values;  // Of the pixels that those belong to.
};

template <class Work>
HWY_INLINE void each_block(const Strip& strip, float* values, const Work& work) {
  for (int64_t at = strip.first, end = at + strip.size(); at < end;) {
    const int64_t skipped = at % kRandomBlock;
    const int64_t count = std::min(kRandomBlock - skipped, end - at);
    work(RandomBlock{at - skipped, skipped, count, values + (at - strip.first)});
    at += count;
  }
}

inline void change(GaussianNoise op, const Strip& strip, float* values) {
  each_block(strip, values, [op](RandomBlock block) HWY_ATTR {
    HWY_ALIGN float normals[kRandomBlock];
    sample_normals(op.key, block.first, normals);
    for (int64_t i = 0; i < block.count; ++i)
      block.values[i] = saturate(block.values[i] + op.sigma * normals[block.skipped + i]);
  });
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

inline void change(ShotNoise op, const Strip& strip, float* values) {
  each_block(strip, values, [op](RandomBlock block) HWY_ATTR {
    HWY_ALIGN float means[kRandomBlock] = {};
    HWY_ALIGN float numbers[kRandomBlock];
    HWY_ALIGN float counts[kRandomBlock];
    for (int64_t i = 0; i < block.count; ++i)
      means[block.skipped + i] = greater(block.values[i], 0) * op.photons;
    sample_normals(op.key, block.first, numbers);
    for (int i = 0; i < kRandomBlock; ++i)
      counts[i] = large_poisson(greater(means[i], ShotNoise::kSmallMean), numbers[i]);
    sample_uniforms({op.key[0], ~op.key[1]}, block.first, numbers);
    small_poisson(means, numbers, counts);
    for (int64_t i = 0; i < block.count; ++i) {
      block.values[i] =
          saturate(counts[block.skipped + i] / op.photons + lesser(block.values[i], 0));
    }
  });
}

inline void change(ImpulseNoise op, const Strip& strip, float* values) {
  each_block(strip, values, [op](RandomBlock block) HWY_ATTR {
    HWY_ALIGN float uniforms[kRandomBlock];
    sample_uniforms(op.key, block.first, uniforms);
    for (int64_t i = 0; i < block.count; ++i) {
      const float uniform = uniforms[block.skipped + i];
      const float hit = uniform >= 1 - op.share * 0.5F ? op.high : op.low;
      block.values[i] = uniform >= 1 - op.share ? hit : block.values[i];
    }
  });
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
