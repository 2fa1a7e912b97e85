#include "kernels/synthetic/render_scene.h"

#include <span>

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
constexpr int kTileWidth =
    256;  // The pixels of a row whose state is held at once, in the L1 cache.
constexpr int kVectors = kTileWidth / kLanes;

HWY_INLINE Real columns_from(int first) { return hn::Iota(Floats(), static_cast<float>(first)); }

// Only so many lanes, at the end of a row.
template <class Tag>
HWY_INLINE void store_some(hn::Vec<Tag> values, int count, hn::TFromD<Tag>* to) {
  if (count >= kLanes) return hn::StoreU(values, Tag(), to);
  HWY_ALIGN hn::TFromD<Tag> all[kLanes];
  hn::Store(values, Tag(), all);
  std::copy_n(all, count, to);
}

// `planes` and `labels` start at the row's first pixel.
template <int kFlat>
HWY_INLINE void render_row(const Scene& scene, std::span<const int> objects, const Box& row,
                           const ScenePlace* places, float* HWY_RESTRICT planes, int64_t plane_size,
                           int32_t* HWY_RESTRICT labels) {
  const SceneTable* table = &scene.table;
  const auto [z, y, x] = row.lo;
  const int count = row.shape()[kX];
  Nearest nearest[kVectors];
  for (int i = 0; i * kLanes < count; ++i) nearest[i] = no_object(table);
  for (const int index : objects) {
    const SceneObject& object = scene.objects[index];
    if (z < object.lo[kZ] || z >= object.hi[kZ] || y < object.lo[kY] || y >= object.hi[kY])
      continue;
    const int end = std::min(object.hi[kX] - x, count);
    for (int i = std::max(object.lo[kX] - x, 0) / kLanes; i * kLanes < end; ++i) {
      nearest[i] = add_object(kFlat, nearest[i], &object, scene.arms.data(), places[i].at,
                              columns_from(x + i * kLanes));
    }
  }
  for (int i = 0, done = 0; done < count; ++i, done += kLanes) {
    Real layers[kLayerCount];
    const Real label = shade(kFlat, table, nearest[i], places[i], layers);
    store_some<Integers>(hn::ConvertTo(Integers(), label.values), count - done, labels + done);
    for (int channel = 0; channel < table->channels; ++channel) {
      const Real value = mix_layers(table, scene.weights[channel].data(), layers);
      store_some<Floats>(value.values, count - done, planes + channel * plane_size + done);
    }
  }
}

// A tile is the part of a strip that is at most kTileWidth wide, from column `x` on.
template <int kFlat>
void render_tile(const Scene& scene, const Vec3& patch, const Strip& strip, int x) {
  const int right = std::min(x + kTileWidth, strip.width);
  const int vectors = ceil_div(right - x, kLanes);
  const int z = strip.z;
  const int top = strip.top;
  ScenePlace above[kVectors];
  ScenePlace below[kVectors];
  ScenePlace places[kVectors];
  for (int y = top - kCoarseRows; y < top + strip.rows; y += y < top ? kCoarseRows : 1) {
    for (int i = 0; i < vectors && y % kCoarseRows == 0; ++i) {
      if (y >= top) above[i] = below[i];
      below[i] = place_at(kFlat, &scene.table, static_cast<float>(z),
                          static_cast<float>(y + kCoarseRows), columns_from(x + i * kLanes));
    }
    if (y < top) continue;
    for (int i = 0; i < vectors; ++i) places[i] = place_between(above[i], below[i], y);
    const int* starts =
        &scene.band_starts[flat_index(Scene::bands_of(patch), z / kBandPlanes, y / kBandRows, 0)];
    const auto objects = std::span(scene.band_objects).subspan(starts[0], starts[1] - starts[0]);
    const int64_t pixel = int64_t{y - top} * strip.width + x;
    render_row<kFlat>(scene, objects, {{z, y, x}, {z + 1, y + 1, right}}, places,
                      strip.values + pixel, strip.channel_stride, strip.labels + pixel);
  }
}

void render_strip(const Scene& scene, const Vec3& patch, const Strip& strip) {
  for (int x = 0; x < strip.width; x += kTileWidth)
    (scene.table.is_flat != 0 ? render_tile<1> : render_tile<0>)(scene, patch, strip, x);
}

}  // namespace starfeed::synthetic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::synthetic {

HWY_EXPORT(render_strip);
StripReader scene_reader(const Scene& scene, const Vec3& patch) {
  return [&scene, patch](const Strip& strip) {
    HWY_DYNAMIC_DISPATCH(render_strip)(scene, patch, strip);
  };
}

}  // namespace starfeed::synthetic
#endif
