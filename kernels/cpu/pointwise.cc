// The ops in which a pixel's result depends on that pixel alone.
#include <cmath>
#include <limits>

#include "kernels/cpu/intensity.h"
#include "kernels/cpu/reproducible_math.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/pointwise.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/cpu/field_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {

constexpr int64_t kValuesPerTask = 1 << 18;

// value = change(value, index)
template <class Change>
void change_each(const ChannelView& view, const Change& change) {
  view.pool.parallel_for(view.size(), kValuesPerTask, [&](int64_t begin, int64_t end) HWY_ATTR {
    const Change copy = change;  // Its parameters can then stay in registers.
    float* HWY_RESTRICT values = view.values;
    for (int64_t i = begin; i < end; ++i) values[i] = saturate(copy(values[i], i));
  });
}

void scale_shift(ScaleShift op, const ChannelView& view) {
  change_each(view, [op](float value, int64_t) HWY_ATTR { return value * op.scale + op.shift; });
}

void power(Power op, const ChannelView& view) {
  change_each(view, [op](float value, int64_t) HWY_ATTR {
    const float size = std::abs(value);
    const float raised = reproducible_exp(op.exponent * reproducible_log(size));
    return size < std::numeric_limits<float>::min() ? 0 : std::copysign(raised, value);
  });
}

void clip(Clip op, const ChannelView& view) {
  change_each(view, [op](float value, int64_t)
                        HWY_ATTR { return lesser(greater(value, op.low), op.high); });
}

void stretch(Stretch op, const ChannelView& view) {
  const float* from = view.channels + op.from * view.size();
  float least = kLargestValue;
  float most = -kLargestValue;
  for (int i = 0; i < Stretch::kProbes; ++i) {
    const float value = from[Stretch::probe(i, view.size())];
    if (i < Stretch::kLowProbes) least = lesser(least, value);
    most = greater(most, value);
  }
  const float scale = (op.high - op.low) / greater(most - least, Stretch::kLeastRange);
  const auto stretched = [=](float value) HWY_ATTR { return (value - least) * scale + op.low; };
  if (from == view.values)
    return change_each(view, [=](float value, int64_t) HWY_ATTR { return stretched(value); });
  change_each(view, [=](float, int64_t i) HWY_ATTR { return stretched(from[i]); });
}

void mix_in(const float* other, float mix, const ChannelView& view) {
  change_each(view,
              [=](float value, int64_t i) HWY_ATTR { return (1 - mix) * value + mix * other[i]; });
}

void gain(const SmoothField& field, const ChannelView& view) {
  FieldRows rows(field);
  Buffer<float> gains(view.shape[kX]);
  float* values = view.values;
  for (int z = 0; z < view.shape[kZ]; ++z) {
    for (int y = 0; y < view.shape[kY]; ++y, values += gains.size()) {
      std::fill(gains.begin(), gains.end(), 0.0F);
      rows.add<1>(z, y, {gains.data()});
      for (size_t x = 0; x < gains.size(); ++x)
        values[x] = saturate(values[x] * greater(gains[x], 0));
    }
  }
}

void interleave_colours(const float* HWY_RESTRICT planes, int64_t pixels,
                        float* HWY_RESTRICT image) {
  for (int64_t i = 0; i < pixels; ++i) {
    for (int channel = 0; channel < 3; ++channel)
      image[3 * i + channel] = planes[channel * pixels + i];
  }
}

void read_colour(const float* HWY_RESTRICT values, int64_t count, bool in_density,
                 float* HWY_RESTRICT colours) {
  for (int64_t i = 0; i < count; ++i) {
    colours[3 * i] =
        in_density ? -reproducible_log(greater(values[i], ColourMatrix::kDarkest)) : values[i];
  }
}

void write_colour(const float* HWY_RESTRICT colours, int64_t count, bool in_density,
                  float* HWY_RESTRICT values) {
  for (int64_t i = 0; i < count; ++i) {
    const float lack = lesser(values[i] - ColourMatrix::kDarkest, 0);
    values[i] = saturate(in_density ? reproducible_exp(-colours[3 * i]) + lack : colours[3 * i]);
  }
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cpu {

HWY_EXPORT(scale_shift);
void apply(const ScaleShift& op, const ChannelView& view) {
  HWY_DYNAMIC_DISPATCH(scale_shift)(op, view);
}

HWY_EXPORT(power);
void apply(const Power& op, const ChannelView& view) { HWY_DYNAMIC_DISPATCH(power)(op, view); }

HWY_EXPORT(clip);
void apply(const Clip& op, const ChannelView& view) { HWY_DYNAMIC_DISPATCH(clip)(op, view); }

void apply(const Fill& op, const ChannelView& view) {
  const auto& [lo, hi] = op.box;
  for (int z = lo[kZ]; z < hi[kZ]; ++z) {
    for (int y = lo[kY]; y < hi[kY]; ++y) {
      float* row = view.values + flat_index(view.shape, z, y, 0);
      std::fill(row + lo[kX], row + hi[kX], op.value);
    }
  }
}

HWY_EXPORT(gain);
void apply(const Gain& op, const ChannelView& view) { HWY_DYNAMIC_DISPATCH(gain)(*op.field, view); }

HWY_EXPORT(stretch);
void apply(const Stretch& op, const ChannelView& view) { HWY_DYNAMIC_DISPATCH(stretch)(op, view); }

HWY_EXPORT(mix_in);
void mix_in(const float* other, float mix, const ChannelView& view) {
  HWY_DYNAMIC_DISPATCH(mix_in)(other, mix, view);
}

HWY_EXPORT(interleave_colours);
void interleave_colours(const float* planes, int64_t pixels, float* image) {
  HWY_DYNAMIC_DISPATCH(interleave_colours)(planes, pixels, image);
}

HWY_EXPORT(read_colour);
void read_colour(const float* values, int64_t count, bool in_density, float* colours) {
  HWY_DYNAMIC_DISPATCH(read_colour)(values, count, in_density, colours);
}

HWY_EXPORT(write_colour);
void write_colour(const float* colours, int64_t count, bool in_density, float* values) {
  HWY_DYNAMIC_DISPATCH(write_colour)(colours, count, in_density, values);
}

}  // namespace starfeed::cpu
#endif
