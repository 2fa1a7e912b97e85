// Each op is an overload of `change`, with a loop that the compiler vectorises for each target.
#include "kernels/cpu/pointwise.h"

#include <cmath>
#include <limits>

#include "kernels/cpu/filters.h"
#include "kernels/cpu/reproducible_math.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/pointwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/field_rows-inl.h"
#include "kernels/cpu/noise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {

// value = formula(value)
template <class Formula>
HWY_INLINE void change_each(const Strip& strip, float* HWY_RESTRICT values, const Formula formula) {
  for (int64_t i = 0, size = strip.size(); i < size; ++i) values[i] = saturate(formula(values[i]));
}

void change(ScaleShift op, const Strip& strip, float* values) {
  change_each(strip, values, [op](float value) HWY_ATTR { return value * op.scale + op.shift; });
}

void change(Clip op, const Strip& strip, float* values) {
  change_each(strip, values,
              [op](float value) HWY_ATTR { return lesser(greater(value, op.low), op.high); });
}

// In two loops, as one long chain would leave the processor waiting.
void change(Power op, const Strip& strip, float* HWY_RESTRICT values) {
  HWY_ALIGN float logs[256];
  for (int64_t left = strip.size(); left > 0; left -= std::ssize(logs), values += std::size(logs)) {
    const int64_t count = std::min(left, std::ssize(logs));
    for (int i = 0; i < count; ++i) logs[i] = op.exponent * reproducible_log(std::abs(values[i]));
    for (int i = 0; i < count; ++i) {
      const float raised = std::copysign(reproducible_exp(logs[i]), values[i]);
      values[i] = std::abs(values[i]) < std::numeric_limits<float>::min() ? 0 : saturate(raised);
    }
  }
}

void change(const Fill& op, const Strip& strip, float* values) {
  const auto& [lo, hi] = op.box;
  if (strip.z < lo[kZ] || strip.z >= hi[kZ]) return;
  for (int y = strip.top; y < strip.top + strip.rows; ++y, values += strip.width) {
    if (y >= lo[kY] && y < hi[kY]) std::fill(values + lo[kX], values + hi[kX], op.value);
  }
}

void change(const Gain& op, const Strip& strip, float* values) {
  FieldRows rows(*op.field);
  Buffer<float> gains(strip.width);
  for (int y = strip.top; y < strip.top + strip.rows; ++y, values += strip.width) {
    std::ranges::fill(gains, 0.0F);
    rows.add<1>(strip.z, y, {gains.data()});
    for (size_t x = 0; x < gains.size(); ++x)
      values[x] = saturate(values[x] * greater(gains[x], 0));
  }
}

// It may name a channel twice, so a block is read whole before any of it is written.
template <bool kInDensity>
HWY_NOINLINE void mix_colours(const ColourMatrix& op, const Strip& strip) {
  constexpr int64_t kBlock = 256;
  constexpr float kDarkest = ColourMatrix::kDarkest;
  HWY_ALIGN float colours[3][kBlock];
  for (int64_t first = 0; first < strip.size(); first += kBlock) {
    const int64_t count = std::min(kBlock, strip.size() - first);
    for (int k = 0; k < 3; ++k) {
      const float* from = strip.channel(op.channels[k]) + first;
      for (int i = 0; i < count; ++i)
        colours[k][i] = kInDensity ? -reproducible_log(greater(from[i], kDarkest)) : from[i];
    }
    for (int k = 0; k < 3; ++k) {
      float* to = strip.channel(op.channels[k]) + first;
      const auto [a, b, c, shift] = op.matrix[k];
      for (int i = 0; i < count; ++i) {
        const float sum = (a * colours[0][i] + b * colours[1][i]) + (c * colours[2][i] + shift);
        to[i] = saturate(kInDensity ? reproducible_exp(-sum) + lesser(to[i] - kDarkest, 0) : sum);
      }
    }
  }
}

void change(const ColourMatrix& op, const Strip& strip, float* /*values*/) {
  op.in_density ? mix_colours<true>(op, strip) : mix_colours<false>(op, strip);
}

void apply_pointwise(std::span<const IntensityOp> ops, const Strip& strip) {
  for (const IntensityOp& op : ops) {
    std::visit(
        [&]<class Kind>(const Kind& kind) {
          if constexpr (!Filter<Kind>) change(kind, strip, strip.channel(op.channel));
        },
        op.kind);
  }
}

void interleave(const Strip& strip, int channels, float* HWY_RESTRICT image) {
  const float* HWY_RESTRICT values = strip.values;
  const int64_t size = strip.size();
  const int64_t stride = strip.channel_stride;
  const auto copy = [=](int64_t count) HWY_ATTR __attribute__((always_inline)) {
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t k = 0; k < count; ++k) image[i * count + k] = values[k * stride + i];
    }
  };
  // Only a constant lets the compiler vectorise.
  channels == 2 ? copy(2) : channels == 3 ? copy(3) : channels == 4 ? copy(4) : copy(channels);
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cpu {

HWY_EXPORT(apply_pointwise);
void apply_pointwise(std::span<const IntensityOp> ops, const Strip& strip) {
  HWY_DYNAMIC_DISPATCH(apply_pointwise)(ops, strip);
}

HWY_EXPORT(interleave);
void interleave(const Strip& strip, int channels, float* image) {
  HWY_DYNAMIC_DISPATCH(interleave)(strip, channels, image);
}

}  // namespace starfeed::cpu
#endif
