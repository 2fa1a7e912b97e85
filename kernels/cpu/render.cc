#include "kernels/cpu/render.h"

#include "kernels/base/cancellation.h"
#include "kernels/cpu/filters.h"
#include "kernels/cpu/pointwise.h"
#include "kernels/cpu/window.h"
#include "kernels/synthetic/render_scene.h"

namespace starfeed::cpu {
namespace {

bool is_filter(const IntensityOp& op) {
  return std::visit([]<class Kind>(const Kind&) { return Filter<Kind>; }, op.kind);
}

StripReader reader_of(const SamplePlan& plan, const Vec3& patch) {
  if (plan.scene) return synthetic::scene_reader(*plan.scene, patch);
  const auto make = plan.geometry.warp ? warp_reader : window_reader;
  return make(plan.source, plan.geometry, patch, plan.padding_label());
}

// Leaves kIgnoreLabel in its place.
void find_padding(std::span<int32_t> labels, Buffer<uint8_t>& is_image) {
  is_image.resize(labels.size());
  std::ranges::transform(labels, is_image.begin(),
                         [](int32_t label) { return label != kPaddingLabel ? 1 : 0; });
  for (int32_t& label : labels) label = std::max(label, kIgnoreLabel);
}

struct Pass {
  const SamplePlan& plan;
  Vec3 patch;
  float* channels;  // [channel][z][y][x], or null if a strip at a time will do.
  int32_t* labels;
  bool reads = true;
  std::span<const IntensityOp> ops{};
  float* image = nullptr;  // If it is to be interleaved from the channels.

  void run(ThreadPool& pool) const {
    constexpr int64_t kPixelsPerTask = 1 << 17;
    const int64_t strips = int64_t{patch[kZ]} * ceil_div(patch[kY], Strip::kRows);
    pool.parallel_for(strips, ceil_div(kPixelsPerTask, flat_index(patch, 0, Strip::kRows, 0)),
                      [this](int64_t begin, int64_t end) { run_strips(begin, end); });
  }

  void run_strips(int64_t begin, int64_t end) const {
    const StripReader read = reads ? reader_of(plan, patch) : nullptr;
    const int count = plan.source.channels();
    const int64_t stride = channels ? volume(patch) : flat_index(patch, 0, Strip::kRows, 0);
    Buffer<float> own(channels ? 0 : count * stride);
    const int per_plane = ceil_div(patch[kY], Strip::kRows);
    for (int64_t i = begin; i < end; ++i) {
      const auto z = static_cast<int>(i / per_plane);
      const auto top = static_cast<int>(i % per_plane) * Strip::kRows;
      const int rows = std::min(Strip::kRows, patch[kY] - top);
      const int64_t first = flat_index(patch, z, top, 0);
      float* values = channels ? channels + first : own.data();
      const Strip strip{z, top, rows, patch[kX], first, values, stride, labels + first};
      if (read) read(strip);
      apply_pointwise(ops, strip);
      if (image) interleave(strip, count, image + first * count);
    }
  }
};

}  // namespace

void render(const SamplePlan& plan, const Vec3& patch, ThreadPool& pool, std::span<float> image,
            std::span<int32_t> labels, Scratch& scratch, StageTimer timer) {
  const bool is_grey = plan.source.channels() == 1;
  Pass pass{plan, patch, is_grey ? image.data() : nullptr, labels.data()};
  if (!is_grey && std::ranges::any_of(plan.intensity, is_filter)) {
    scratch.channels.resize(image.size());
    pass.channels = scratch.channels.data();
  }
  scratch.is_image.clear();
  for (auto op = plan.intensity.begin();; ++op) {
    const auto filter = std::find_if(op, plan.intensity.end(), is_filter);
    pass.ops = {std::exchange(op, filter), filter};
    if (!is_grey && filter == plan.intensity.end()) pass.image = image.data();
    if (pass.reads || !pass.ops.empty() || pass.image) pass.run(pool);
    if (std::exchange(pass.reads, false)) {
      if (plan.padding_label() == kPaddingLabel) find_padding(labels, scratch.is_image);
      timer.lap(Stage::kWindow);
    }
    if (filter == plan.intensity.end()) return timer.lap(Stage::kIntensity);
    throw_if_cancelled();
    float* values = pass.channels + filter->channel * volume(patch);
    const ChannelView view{patch, pass.channels,      values,
                           pool,  scratch.of_filters, scratch.is_image};
    std::visit(
        [&]<class Kind>(const Kind& kind) {
          if constexpr (Filter<Kind>) apply_filter(kind, view);
        },
        filter->kind);
  }
}

void read_window(const SourceView& source, const Geometry& geometry, const Vec3& patch,
                 ThreadPool& pool, std::span<float> image, std::span<int32_t> labels) {
  Scratch scratch;
  render({source, geometry, {}}, patch, pool, image, labels, scratch);
}

}  // namespace starfeed::cpu
