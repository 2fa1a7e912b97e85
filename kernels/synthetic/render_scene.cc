#include "kernels/synthetic/render_scene.h"

#define HWY_TARGET_INCLUDE "kernels/synthetic/render_scene.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/synthetic/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace starfeed::synthetic::HWY_NAMESPACE {

#define SHADING HWY_INLINE
#define TABLE const
#include "kernels/synthetic/shading-inl.h"

constexpr int kLanes = hn::MaxLanes(Floats());
constexpr int kStrip = 256;  // The pixels of a row whose state is held at once, in the L1 cache.

HWY_INLINE Real columns_from(int first) { return hn::Iota(Floats(), static_cast<float>(first)); }

// `planes` and `labels` start at the strip's first pixel.
void render_strip(const Scene& scene, std::span<const int> objects, const Vec3& first, int count,
                  float* HWY_RESTRICT planes, int64_t plane_size, int32_t* HWY_RESTRICT labels) {
  const SceneTable* table = &scene.table;
  const auto [z, y, x] = first;
  const int vectors = ceil_div(count, kLanes);
  Position positions[kStrip / kLanes];
  Nearest nearest[kStrip / kLanes];
  for (int i = 0; i < vectors; ++i) {
    positions[i] = warped_position(table, static_cast<float>(z), static_cast<float>(y),
                                   columns_from(x + i * kLanes));
    nearest[i] = no_object(table);
  }
  for (const int index : objects) {
    const SceneObject& object = scene.objects[index];
    if (z < object.lo[kZ] || z >= object.hi[kZ] || y < object.lo[kY] || y >= object.hi[kY])
      continue;
    const int end = std::min(object.hi[kX] - x, count);
    for (int i = std::max(object.lo[kX] - x, 0) / kLanes; i * kLanes < end; ++i) {
      nearest[i] = add_object(nearest[i], &object, scene.arms.data(), positions[i],
                              columns_from(x + i * kLanes));
    }
  }
  for (int i = 0; i < vectors; ++i) {
    const auto store = [done = i * kLanes, count](auto values, auto tag, auto* row) HWY_ATTR {
      if (done + kLanes <= count) return hn::StoreU(values, tag, row + done);
      HWY_ALIGN hn::TFromD<decltype(tag)> last[kLanes];
      hn::Store(values, tag, last);
      std::copy_n(last, count - done, row + done);
    };
    Real layers[kLayerCount];
    const Real label = shade(table, nearest[i], positions[i], layers);
    store(hn::ConvertTo(Integers(), label.values), Integers(), labels);
    for (int channel = 0; channel < table->channels; ++channel) {
      const Real value = mix_layers(table, scene.weights[channel].data(), layers);
      store(value.values, Floats(), planes + channel * plane_size);
    }
  }
}

}  // namespace starfeed::synthetic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::synthetic {

HWY_EXPORT(render_strip);
void render_scene(const Scene& scene, const Vec3& patch, ThreadPool& pool, std::span<float> planes,
                  std::span<int32_t> labels) {
  constexpr int kPixelsPerTask = 1 << 15;
  constexpr int kStrip = HWY_NAMESPACE::kStrip;
  const Vec3 bands = Scene::bands_of(patch);
  const auto render_rows = [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const auto z = static_cast<int>(row / patch[kY]);
      const auto y = static_cast<int>(row % patch[kY]);
      const int* starts = &scene.band_starts[flat_index(bands, z / kBandPlanes, y / kBandRows, 0)];
      const auto objects = std::span(scene.band_objects).subspan(starts[0], starts[1] - starts[0]);
      for (int x = 0; x < patch[kX]; x += kStrip) {
        const int64_t pixel = flat_index(patch, z, y, x);
        HWY_DYNAMIC_DISPATCH(render_strip)
        (scene, objects, {z, y, x}, std::min(kStrip, patch[kX] - x), &planes[pixel], volume(patch),
         &labels[pixel]);
      }
    }
  };
  pool.parallel_for(int64_t{patch[kZ]} * patch[kY], ceil_div(kPixelsPerTask, patch[kX]),
                    render_rows);
}

}  // namespace starfeed::synthetic
#endif
