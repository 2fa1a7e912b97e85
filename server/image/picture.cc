#include "server/image/picture.h"

#include <xxhash.h>

#include <algorithm>
#include <bitset>
#include <cmath>
#include <map>

#include "server/common/text.h"
#include "server/image/region.h"

namespace starfeed {
namespace {

constexpr int kLattice = Picture::kSide;
constexpr int kBlockSide = 4;

// The blocks lie symmetrically, so that a flip maps them onto each other.
int block_start(int index, int size) {
  const int64_t place = std::min(index, kLattice - 1 - index);
  const auto from_edge = static_cast<int>((2 * place + 1) * (size - kBlockSide) / 2 / kLattice);
  return 2 * index < kLattice ? from_edge : size - kBlockSide - from_edge;
}

struct Block {
  double sum = 0;
  double middle = 0;  // A quarter of its pixels.
};

Block block_at(const Region& frame, int row, int column) {
  const Vec3& shape = frame.view.shape;
  const Vec3 corner{(shape[kZ] - 1) / 2, block_start(row, shape[kY]),
                    block_start(column, shape[kX])};
  Block block;
  for_each_pixel(Box::at(corner, {2 - shape[kZ] % 2, kBlockSide, kBlockSide}), [&](const Vec3& at) {
    const double value = frame.grey_at(at);
    const auto is_inner = [&](int axis) {
      return (at[axis] - corner[axis]) % (kBlockSide - 1) != 0;
    };
    block.sum += value;
    block.middle += is_inner(kY) && is_inner(kX) ? value : 0;
  });
  return block;
}

void add_blocks(const Region& frame, Picture& picture) {
  std::array<Block, Picture::kBlocks> blocks;
  for (int i = 0; i < Picture::kBlocks; ++i)
    blocks[i] = block_at(frame, i / kLattice, i % kLattice);
  const auto [low, high] = std::ranges::minmax(blocks, {}, &Block::sum);
  if (low.sum == high.sum) return;
  for (int i = 0; i < Picture::kBlocks; ++i) {
    const double bump = 4 * blocks[i].middle - blocks[i].sum;
    picture.levels[i] =
        static_cast<int16_t>(INT16_MAX * ((blocks[i].sum - low.sum) / (high.sum - low.sum)));
    picture.grain[i] = static_cast<int8_t>(bump > 0 ? 1 : bump < 0 ? -1 : 0);
  }
}

// A picture in an orientation that its copies have too.
struct UprightPicture {
  size_t index;
  double lean;  // How far the light is off centre.
  Picture picture;
  std::bitset<Picture::kBlocks> rises{};  // From block to block, for a quick first look.
};

// Turns it so that its light leans down, and less to the right. A close call gives both ways.
void add_upright(const Picture& picture, size_t index, std::vector<UprightPicture>& all) {
  double down = 0;
  double across = 0;
  for (int i = 0; i < Picture::kBlocks; ++i) {
    const int row = i / kLattice;
    down += picture.levels[i] * (2.0 * row + 1 - kLattice);
    across += picture.levels[i] * (2.0 * (i % kLattice) + 1 - kLattice);
  }
  const double lean = std::abs(down) + std::abs(across);
  for (int way = 0; way < 8 && lean > 0; ++way) {
    const std::array flips{way % 2 == 1, way / 2 % 2 == 1};
    std::array moments{flips[0] ? -down : down, flips[1] ? -across : across};
    if (way >= 4) std::swap(moments[0], moments[1]);
    if (std::min(moments[1], moments[0] - moments[1]) < -lean / 8) continue;
    UprightPicture& upright = all.emplace_back(UprightPicture{index, lean, picture});
    for (int i = 0; i < Picture::kBlocks; ++i) {
      int row = flips[0] ? kLattice - 1 - i / kLattice : i / kLattice;
      int column = flips[1] ? kLattice - 1 - i % kLattice : i % kLattice;
      if (way >= 4) std::swap(row, column);
      upright.picture.levels[row * kLattice + column] = picture.levels[i];
      upright.picture.grain[row * kLattice + column] = picture.grain[i];
    }
    for (size_t i = 1; i < Picture::kBlocks; ++i)
      upright.rises[i] = upright.picture.levels[i] > upright.picture.levels[i - 1];
  }
}

// Of two pictures' values, from the second block on. It is 0 if few of the first's count.
template <class Value>
double likeness_of(const Picture& a, const Picture& b, const Value& value) {
  constexpr int kFewest = 32;
  std::array<double, 3> sums{};
  int count = 0;
  for (int i = 1; i < Picture::kBlocks; ++i) {
    const double one = value(a, i);
    const double other = value(b, i);
    sums = {sums[0] + one * other, sums[1] + one * one, sums[2] + other * other};
    count += one != 0 && other != 0 ? 1 : 0;
  }
  return count < kFewest ? 0 : sums[0] / std::sqrt(sums[1] * sums[2]);
}

bool is_same_picture(const Picture& a, const Picture& b) {
  if (a.shape != b.shape) return false;
  // Steps leave out the shading, which the images of one microscope share.
  const double steps =
      likeness_of(a, b, [](const Picture& p, int i) { return p.levels[i] - p.levels[i - 1]; });
  // JPEG leaves little of the noise. On the public data, it keeps 0.998 of the steps.
  if (steps > 0.997 && (a.is_lossy || b.is_lossy)) return true;
  return steps > 0.98 &&
         likeness_of(a, b, [](const Picture& p, int i) { return p.grain[i]; }) > 0.75;
}

}  // namespace

Picture picture_of(const std::string& file_name, const Pixels& pixels, const Mask& mask) {
  const Vec3& shape = mask.shape;
  const std::string name = lower_case(file_name);
  Picture picture{
      .shape = {shape[kZ], std::min(shape[kY], shape[kX]), std::max(shape[kY], shape[kX])},
      .is_lossy = name.ends_with(".jpg") || name.ends_with(".jpeg")};
  if (pixels.sample_hash) {
    picture.hash = *pixels.sample_hash;
    return picture;
  }
  std::visit(
      [&](const auto& values) {
        picture.hash = XXH3_64bits(values.data(), values.size() * sizeof values[0]);
        picture.is_blank = std::equal(values.begin() + std::ssize(pixels.normalization),
                                      values.end(), values.begin());
      },
      pixels.values);
  if (picture.shape[kY] >= kLattice) add_blocks(region_of(pixels, mask), picture);
  return picture;
}

DisjointSets find_copies(std::span<const Picture* const> pictures) {
  constexpr size_t kNeighbours = 1024;  // Copies lean alike. All pairs would grow as the square.
  DisjointSets copies(pictures.size());
  std::map<std::pair<Vec3, uint64_t>, size_t> exact;
  std::vector<UprightPicture> all;
  for (size_t i = 0; i < pictures.size(); ++i) {
    if (pictures[i]->is_blank) continue;
    const auto [first, is_new] = exact.try_emplace({pictures[i]->shape, pictures[i]->hash}, i);
    if (is_new) add_upright(*pictures[i], i, all);
    copies.join(first->second, i);
  }
  std::ranges::sort(all, {}, [](const UprightPicture& each) {
    return std::tuple(each.picture.shape, each.lean, each.index);
  });
  for (size_t i = 0; i < all.size(); ++i) {
    for (size_t k = i - std::min(i, kNeighbours); k < i; ++k) {
      if ((all[i].rises ^ all[k].rises).count() <= Picture::kBlocks / 4 &&
          is_same_picture(all[i].picture, all[k].picture))
        copies.join(all[i].index, all[k].index);
    }
  }
  return copies;
}

}  // namespace starfeed
