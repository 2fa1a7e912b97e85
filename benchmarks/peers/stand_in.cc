// The benchmark's stand-in for StarDist's distances: each ray is marched on its own.
#include <array>
#include <cmath>
#include <cstdint>

namespace {

using Triple = std::array<int32_t, 3>;

int32_t label_at(const int32_t* labels, const Triple& shape, int64_t z, int64_t y, int64_t x) {
  const bool inside = z >= 0 && y >= 0 && x >= 0 && z < shape[0] && y < shape[1] && x < shape[2];
  return inside ? labels[(z * shape[1] + y) * shape[2] + x] : 0;
}

float distance(const int32_t* labels, const Triple& shape, const Triple& at, const float* step) {
  const int32_t object = label_at(labels, shape, at[0], at[1], at[2]);
  std::array<float, 3> way{};
  const auto pixel = [&](int axis) { return lrintf(static_cast<float>(at[axis]) + way[axis]); };
  while (label_at(labels, shape, pixel(0), pixel(1), pixel(2)) == object) {
    for (int axis = 0; axis < 3; ++axis) way[axis] += step[axis];
  }
  return sqrtf(way[0] * way[0] + way[1] * way[1] + way[2] * way[2]);
}

}  // namespace

// `out` is zeros, as [grid pixel][ray].
extern "C" void march_rays(const int32_t* labels, const Triple& shape, const Triple& grid,
                           const float* rays, float* out, int count) {
  for (int z = 0; z < shape[0]; z += grid[0]) {
    for (int y = 0; y < shape[1]; y += grid[1]) {
      for (int x = 0; x < shape[2]; x += grid[2], out += count) {
        if (label_at(labels, shape, z, y, x) == 0) continue;
        for (int64_t ray = 0; ray < count; ++ray)
          out[ray] = distance(labels, shape, {z, y, x}, rays + 3 * ray);
      }
    }
  }
}
