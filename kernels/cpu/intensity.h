// The CPU's kernel for each IntensityOp.
#pragma once

#include <functional>
#include <span>

#include "kernels/base/buffer.h"
#include "kernels/base/thread_pool.h"
#include "kernels/plan/intensity_ops.h"

namespace starfeed::cpu {

// `image` is [z][y][x][channel]. `is_image` is 0 at its padding, or else is empty.
// With `fill`, the values come from that, which writes them as [channel][z][y][x].
void apply_intensity(std::span<const IntensityOp> ops, const Vec3& shape, std::span<float> image,
                     ThreadPool& pool, std::array<Buffer<float>, 3>& scratch,
                     std::span<uint8_t> is_image = {},
                     const std::function<void(std::span<float>)>& fill = nullptr);

// What an op works on.
struct ChannelView {
  Vec3 shape;
  float* channels;  // [channel][z][y][x]
  float* values;    // The op's own channel.
  ThreadPool& pool;
  std::span<Buffer<float>, 2> scratch;
  std::span<uint8_t> is_image;

  int64_t size() const { return volume(shape); }
};

// pointwise.cc
void apply(const ScaleShift& op, const ChannelView& view);
void apply(const Power& op, const ChannelView& view);
void apply(const Clip& op, const ChannelView& view);
void apply(const Fill& op, const ChannelView& view);
void apply(const Gain& op, const ChannelView& view);
void apply(const Stretch& op, const ChannelView& view);
// value + mix * (other - value)
void mix_in(const float* other, float mix, const ChannelView& view);
// From three planes to [pixel][channel].
void interleave_colours(const float* planes, int64_t pixels, float* image);
// Between a channel and every third value of `colours`, as ColourMatrix says.
void read_colour(const float* values, int64_t count, bool in_density, float* colours);
void write_colour(const float* colours, int64_t count, bool in_density, float* values);

// noise.cc
void apply(const GaussianNoise& op, const ChannelView& view);
void apply(const ShotNoise& op, const ChannelView& view);
void apply(const ImpulseNoise& op, const ChannelView& view);

// filters.cc, on OpenCV
void apply(const Contrast& op, const ChannelView& view);
void apply(const Blur& op, const ChannelView& view);
void apply(const Convolution& op, const ChannelView& view);
void apply(const Coarsen& op, const ChannelView& view);
void apply(const ColourMatrix& op, const ChannelView& view);

}  // namespace starfeed::cpu
