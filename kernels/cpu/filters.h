// The ops that need a whole channel at once. All others are in pointwise.cc.
#pragma once

#include <span>

#include "kernels/base/buffer.h"
#include "kernels/base/thread_pool.h"
#include "kernels/plan/intensity_ops.h"

namespace starfeed::cpu {

struct ChannelView {
  Vec3 shape;
  float* channels;  // [channel][z][y][x]
  float* values;    // The op's own channel.
  ThreadPool& pool;
  std::span<Buffer<float>, 2> scratch;
  std::span<uint8_t> is_image;  // 0 at the padding. Empty if there is none.

  int64_t size() const { return volume(shape); }
  float* scratch_of(size_t which, size_t size) const {
    scratch[which].resize(size);
    return scratch[which].data();
  }
};

// filters.cc
void apply_filter(const Blur& op, const ChannelView& view);
void apply_filter(const Stretch& op, const ChannelView& view);
// value = (from - origin) * scale + shift, within kLargestValue. `from` may be the channel itself.
void assign(const float* from, float origin, ScaleShift op, const ChannelView& view);

// opencv_filters.cc
void apply_filter(const Contrast& op, const ChannelView& view);
void apply_filter(const Convolution& op, const ChannelView& view);
void apply_filter(const Coarsen& op, const ChannelView& view);

template <class Kind>
concept Filter = requires(const Kind& op, const ChannelView& view) {
  apply_filter(op, view);
};

}  // namespace starfeed::cpu
