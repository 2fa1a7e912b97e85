#include "server/image/labelled_index.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "server/common/load_threads.h"

namespace starfeed {
namespace {

Vec3 block_shape(const Vec3& shape) { return shape[kZ] == 1 ? Vec3{1, 32, 64} : Vec3{8, 16, 32}; }

template <class Code>
bool contains(const Buffer<Code>& codes, Code wanted) {
  std::atomic<bool> found = false;
  LoadThreads::share(
      std::ssize(codes), LoadThreads::kValuesPerTask, [&](int64_t begin, int64_t end) {
        Code any = 0;  // Of the codes' own width, and without an early exit, it is vectorised well.
        for (int64_t i = begin; i < end; ++i) any |= codes[i] == wanted ? 1 : 0;
        if (any != 0) found = true;
      });
  return found;
}

}  // namespace

LabelledIndex::LabelledIndex(const Mask& mask) {
  std::visit(
      [&]<class Code>(const Buffer<Code>& codes) {
        const auto ignored = static_cast<Code>(mask.ignore_code());
        if (std::cmp_not_equal(ignored, mask.ignore_code()) || !contains(codes, ignored)) return;
        const Vec3 side = block_shape(mask.shape);
        const Vec3 blocks = ceil_div(mask.shape, side);
        counts.resize(volume(blocks));
        for_each_pixel({{}, {mask.shape[kZ], mask.shape[kY], blocks[kX]}}, [&](const Vec3& at) {
          const int x = at[kX] * side[kX];
          const Code* row = &codes[flat_index(mask.shape, at[kZ], at[kY], x)];
          const int width = std::min(side[kX], mask.shape[kX] - x);
          counts[flat_index(blocks, at[kZ] / side[kZ], at[kY] / side[kY], at[kX])] +=
              width - std::count(row, row + width, ignored);
        });
      },
      mask.codes);
}

Box LabelledIndex::box_of(const Vec3& shape, int64_t block) {
  const Vec3 side = block_shape(shape);
  const Vec3 blocks = ceil_div(shape, side);
  Vec3 origin{};
  for (int axis = kX; axis >= 0; block /= blocks[axis--])
    origin[axis] = static_cast<int>(block % blocks[axis]) * side[axis];
  return Box::at(origin, side).intersect({{}, shape});
}

}  // namespace starfeed
