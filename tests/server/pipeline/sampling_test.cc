#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <set>

#include "server/pipeline/window_sampler.h"
#include "tests/kernels/reference_targets.h"

namespace starfeed {
namespace {

template <class Key>
void expect_uniform(const std::map<Key, int>& counts) {
  double total = 0;
  for (const auto& entry : counts) total += entry.second;
  const auto bins = static_cast<double>(counts.size());
  double chi_square = 0;
  for (const auto& entry : counts)
    chi_square += std::pow(entry.second - total / bins, 2) * bins / total;
  EXPECT_LT(chi_square, bins - 1 + 5 * std::sqrt(2 * bins));
}

void expect_uniform_over_foreground(const Vec3& shape, const Vec3& window,
                                    const std::vector<Vec3>& pixels) {
  Buffer<int8_t> raw;
  raw.assign(volume(shape), 0);
  raw[raw.size() / 2] = -1;  // Ignored pixels are not foreground.
  for (const Vec3& p : pixels) raw[flat_index(shape, p[kZ], p[kY], p[kX])] = 5;
  const AxisLayout reading{shape, 1, {int64_t{shape[kY]} * shape[kX], shape[kX], 1, 0}};
  const SourceImage image =
      make_source("a", {}, encode_mask("a", raw, reading), {}, shape[kZ] == 1 ? 2 : 3);

  std::map<Vec3, int> counts;
  for (const Vec3& pixel : pixels) {
    reference::for_each_pixel(window, {1, 1, 1}, [&](Vec3 origin) {
      for (int axis = 0; axis < 3; ++axis) {
        origin[axis] = pixel[axis] - origin[axis];
        const int slack = shape[axis] - window[axis];
        if (origin[axis] < std::min(slack, 0) || origin[axis] > std::max(slack, 0)) return;
      }
      counts[origin] = 0;
    });
  }
  WindowSampler sampler;
  for (uint64_t sample = 0; sample < 60 * counts.size(); ++sample) {
    Random random(0, Split::kTrain, sample, Random::kWindow);
    const auto found = counts.find(sampler.on_foreground(image, window, random));
    ASSERT_NE(found, counts.end());
    ++found->second;
  }
  expect_uniform(counts);
}

TEST(WindowSampler, IsUniformOverASparseImagesCornersAndClusters) {
  expect_uniform_over_foreground({1, 900, 700}, {1, 20, 12},
                                 {{0, 0, 0},
                                  {0, 899, 699},
                                  {0, 63, 63},
                                  {0, 64, 64},
                                  {0, 63, 66},
                                  {0, 200, 200},
                                  {0, 220, 215}});
}

TEST(WindowSampler, IsUniformWhereBothMethodsAreUsed) {
  expect_uniform_over_foreground({1, 100, 100}, {1, 24, 24},
                                 {{0, 30, 31}, {0, 33, 40}, {0, 99, 2}});
}

TEST(WindowSampler, IsUniformInAVolumeThinnerThanTheWindow) {
  expect_uniform_over_foreground({3, 200, 200}, {5, 8, 8}, {{0, 15, 15}, {2, 16, 17}, {1, 199, 0}});
}

TEST(Permuted, IsAPermutationForAnyCount) {
  for (const uint64_t count : {1, 2, 3, 64, 1000}) {
    std::set<uint64_t> seen;
    for (uint64_t i = 0; i < count; ++i) seen.insert(permuted(i, count, {1, Split::kTrain, 2, 0}));
    EXPECT_EQ(seen.size(), count);
    EXPECT_EQ(*seen.rbegin(), count - 1);
  }
}

TEST(Permuted, MakesEveryOrderEquallyLikely) {
  std::map<std::array<uint64_t, 4>, int> counts;
  for (uint64_t pass = 0; pass < 12'000; ++pass) {
    std::array<uint64_t, 4> order{};
    for (uint64_t i = 0; i < 4; ++i) order[i] = permuted(i, 4, {0, Split::kTrain, pass, 0});
    ++counts[order];
  }
  EXPECT_EQ(counts.size(), 24);
  expect_uniform(counts);
}

}  // namespace
}  // namespace starfeed
