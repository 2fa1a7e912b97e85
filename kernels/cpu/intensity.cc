#include "kernels/cpu/intensity.h"

#include "kernels/base/cancellation.h"

namespace starfeed::cpu {

void apply_intensity(std::span<const IntensityOp> ops, const Vec3& shape, std::span<float> image,
                     ThreadPool& pool, std::array<Buffer<float>, 3>& scratch,
                     std::span<uint8_t> is_image,
                     const std::function<void(std::span<float>)>& fill) {
  if (ops.empty() && !fill) return;
  const size_t pixels = volume(shape);
  const size_t channels = image.size() / pixels;
  if (channels > 1) scratch[0].resize(image.size());
  float* planes = channels == 1 ? image.data() : scratch[0].data();
  const auto each_value = [&](const auto& visit) {
    if (channels == 1) return;
    for (size_t channel = 0; channel < channels; ++channel) {
      float* plane = &scratch[0][channel * pixels];
      for (size_t i = 0; i < pixels; ++i) visit(image[i * channels + channel], plane[i]);
    }
  };
  if (fill) {
    fill({planes, image.size()});
  } else {
    each_value([](float interleaved, float& planar) { planar = interleaved; });
  }
  for (const IntensityOp& op : ops) {
    throw_if_cancelled();
    const ChannelView view{
        shape, planes, planes + op.channel * pixels, pool, std::span(scratch).last<2>(), is_image};
    std::visit([&](const auto& kind) { cpu::apply(kind, view); }, op.kind);
  }
  if (channels == 3) return interleave_colours(planes, volume(shape), image.data());
  each_value([](float& interleaved, float planar) { interleaved = planar; });
}

}  // namespace starfeed::cpu
