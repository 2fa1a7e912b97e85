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
constexpr int kVectors = kStrip / kLanes;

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

template <int kFlat>
void render_tile_as(const Scene& scene, const Vec3& patch, const Box& tile, float* planes,
                    int32_t* labels) {
  const auto [z, top, x] = tile.lo;
  const int vectors = ceil_div(tile.shape()[kX], kLanes);
  const int* starts =
      &scene.band_starts[flat_index(Scene::bands_of(patch), z / kBandPlanes, top / kBandRows, 0)];
  const auto objects = std::span(scene.band_objects).subspan(starts[0], starts[1] - starts[0]);
  ScenePlace above[kVectors];
  ScenePlace below[kVectors];
  ScenePlace places[kVectors];
  for (int y = top - kCoarseRows; y < tile.hi[kY]; y += y < top ? kCoarseRows : 1) {
    for (int i = 0; i < vectors && y % kCoarseRows == 0; ++i) {
      if (y >= top) above[i] = below[i];
      below[i] = place_at(kFlat, &scene.table, static_cast<float>(z),
                          static_cast<float>(y + kCoarseRows), columns_from(x + i * kLanes));
    }
    if (y < top) continue;
    for (int i = 0; i < vectors; ++i) places[i] = place_between(above[i], below[i], y);
    const int64_t pixel = flat_index(patch, z, y, x);
    render_row<kFlat>(scene, objects, {{z, y, x}, tile.hi}, places, planes + pixel, volume(patch),
                      labels + pixel);
  }
}

// A tile is the rows of one band in one plane, and at most kStrip wide.
void render_tile(const Scene& scene, const Vec3& patch, const Box& tile, float* planes,
                 int32_t* labels) {
  (scene.table.is_flat != 0 ? render_tile_as<1> : render_tile_as<0>)(scene, patch, tile, planes,
                                                                     labels);
}

}  // namespace starfeed::synthetic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::synthetic {

HWY_EXPORT(render_tile);
void render_scene(const Scene& scene, const Vec3& patch, ThreadPool& pool, std::span<float> planes,
                  std::span<int32_t> labels) {
  constexpr int kTilesPerTask = 16;
  constexpr Vec3 kTile{1, kBandRows, HWY_NAMESPACE::kStrip};
  const Vec3 tiles = ceil_div(patch, kTile);
  pool.parallel_for(volume(tiles), kTilesPerTask, [&](int64_t begin, int64_t end) {
    for (auto i = static_cast<int>(begin); i < end; ++i) {
      const Vec3 first{i / tiles[kX] / tiles[kY], i / tiles[kX] % tiles[kY] * kTile[kY],
                       i % tiles[kX] * kTile[kX]};
      const Box tile = Box::at(first, kTile).intersect({{}, patch});
      HWY_DYNAMIC_DISPATCH(render_tile)(scene, patch, tile, planes.data(), labels.data());
    }
  });
}

}  // namespace starfeed::synthetic
#endif
