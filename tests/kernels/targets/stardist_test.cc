#include <gmock/gmock.h>

#include <random>

#include "kernels/encoding/expand.h"
#include "kernels/targets/stardist/packed.h"
#include "kernels/targets/stardist/ray_faces.h"
#include "kernels/targets/stardist/ray_table.h"
#include "kernels/targets/stardist/stardist_target.h"
#include "tests/kernels/every_instruction_set.h"
#include "tests/kernels/random_labels.h"

namespace starfeed::stardist {
namespace {

using reference::between;
using reference::Labels;
using reference::random_labels;

Spec random_spec(int dimensions, std::mt19937& random) {
  constexpr int kRayCounts[] = {4, 7, 12, 17, 24, 32, 36, 96};
  Spec spec;
  spec.dimensions = dimensions;
  for (int axis = 3 - dimensions; axis < 3; ++axis) {
    spec.grid[axis] = 1 << between(random, 0, 2);
    spec.patch[axis] = round_up(between(random, 1, dimensions == 2 ? 75 : 15), spec.grid[axis]);
    if (dimensions == 3) spec.anisotropy[axis] = between(random, 2, 7) / 2.0;
  }
  const int count = kRayCounts[between(random, 0, 7)];
  spec.rays = dimensions == 2 ? planar_rays(count) : golden_spiral_rays(count, spec.anisotropy);
  return spec;
}

class Targets : public EveryInstructionSet {
 protected:
  struct Dense {
    std::vector<float> prob;
    std::vector<float> dist;
    std::vector<float> mask;
    int step_bytes;
  };

  Dense compute(const Labels& labels, const Spec& spec) {
    const StarDistTarget target(spec);
    const PackedTarget packed =
        target.make_cpu_kernel(pool_)({labels.values, labels.values, {}}, StageTimer());
    std::vector<Section> sections(1);
    for (const auto& values : packed.sections)
      sections.push_back(std::visit([](auto each) { return section_of(each); }, values));
    const auto expanded = [&](const ArraySpec& array) {
      const std::vector<float> table = array.table ? array.table() : std::vector<float>();
      const EncodedArray encoded{array.encoding,
                                 static_cast<size_t>(volume(array.shape)),
                                 static_cast<size_t>(*array.channels),
                                 sizeof(float),
                                 std::bit_cast<uint32_t>(-1.0F),
                                 table.data()};
      std::vector<float> out(encoded.pixels * encoded.channels, 7);
      expand(encoded, sections.data(), out.data());
      return out;
    };
    const size_t width = spec.rays.size() + 1;
    const size_t steps = sections[Packed::kProb].size() / sizeof(float) * spec.rays.size();
    Dense dense{
        expanded(target.arrays()[0]), {}, {}, sections[Packed::kSteps].size() > steps ? 2 : 1};
    const std::vector<float> both = expanded(target.arrays()[1]);
    for (size_t i = 0; i < both.size(); ++i) {
      (i % width == width - 1 ? dense.mask : dense.dist).push_back(both[i]);
    }
    return dense;
  }

  void check(const Labels& labels, const Spec& spec) {
    const Dense dense = compute(labels, spec);
    ASSERT_EQ(dense.dist, reference::distances(labels, spec));
    std::vector<float> prob = reference::probabilities(labels, spec);
    ASSERT_THAT(dense.prob, testing::Pointwise(testing::FloatNear(1e-6F), prob));
    for (size_t i = 0; i < prob.size(); ++i) ASSERT_EQ(dense.mask[i], std::max(dense.prob[i], 0.F));
  }

  // `adjust` may change the spec.
  template <class Adjust>
  void check_random_cases(int dimensions, int cases, const Adjust& adjust) {
    for (int seed = 0; seed < cases && !HasFailure(); ++seed) {
      SCOPED_TRACE(seed);
      std::mt19937 random(seed);
      Spec spec = random_spec(dimensions, random);
      adjust(spec, random);
      check(random_labels(spec.patch, random), spec);
    }
  }
};
STARFEED_ON_EVERY_INSTRUCTION_SET(Targets);

TEST_P(Targets, MatchTheDefinitionIn2D) {
  check_random_cases(2, 120, [](auto&, auto&) {});
}

TEST_P(Targets, MatchTheDefinitionIn3D) {
  check_random_cases(3, 120, [](auto&, auto&) {});
}

TEST_P(Targets, FollowExplicitRaysThatTieCreepOrJump) {
  check_random_cases(3, 80, [](Spec& spec, std::mt19937& random) {
    const int quarters = between(random, 1, 12);
    for (Ray& ray : spec.rays) {
      for (float& part : ray) part = static_cast<float>(between(random, -quarters, quarters)) / 4;
      if (ray == Ray{}) ray[kX] = 0.03F;
    }
  });
}

TEST_P(Targets, ProbesThatLeaveByTwoFacesAtOnceStop) {
  const Spec spec{3, {4, 6, 6}, {1, 2, 2}, {1, 1, 1}, {{-1, -1, 0}, {-1, -1, -1}, {1, 1, 1}}};
  Labels labels{spec.patch, std::vector<int32_t>(volume(spec.patch), 0)};
  reference::for_each_pixel({4, 5, 5}, {1, 1, 1}, [&](const Vec3& p) {
    labels.values[flat_index(spec.patch, p[kZ], p[kY], p[kX])] = 1;
  });
  check(labels, spec);
}

// For the sanitizers: wide planes, and both an odd and an even count of probes.
TEST_P(Targets, ProbesStayWithinTheMaskOfAnObjectThatFillsThePatch) {
  for (const int side : {40, 41, 42}) {
    const Spec spec{3, {4, side, side}, {1, 1, 1}, {1, 1, 1}, golden_spiral_rays(32, {1, 1, 1})};
    const Labels filled{spec.patch, std::vector<int32_t>(volume(spec.patch), 1)};
    ASSERT_EQ(compute(filled, spec).dist, reference::distances(filled, spec));
  }
}

TEST_P(Targets, CountMoreThan255Steps) {
  for (const int length : {255, 256, 257, 258, 700}) {
    for (const int rays : {8, 12}) {
      const Spec spec{2, {1, 3, length}, {1, 1, 1}, {1, 1, 1}, planar_rays(rays)};
      const Labels filled{spec.patch, std::vector<int32_t>(volume(spec.patch), 1)};
      check(filled, spec);
      EXPECT_EQ(compute(filled, spec).step_bytes, length > 256 ? 2 : 1);
    }
  }
}

TEST_P(Targets, LongTiedRaysInALargeObjectAreSplitAmongThreads) {
  const Spec spec{2, {1, 400, 408}, {1, 4, 4}, {1, 1, 1}, planar_rays(12)};
  check({spec.patch, std::vector<int32_t>(volume(spec.patch), 9)}, spec);
}

TEST_P(Targets, HaveTheSameBytesAsOnTheBestTarget) {
  std::mt19937 random(1);
  const Spec spec{3, {20, 30, 70}, {1, 2, 2}, {2.3, 1, 1.1}, golden_spiral_rays(9, {2, 1, 1})};
  const Labels labels = random_labels(spec.patch, random);
  const Dense here = compute(labels, spec);
  ASSERT_GT(*std::max_element(here.prob.begin(), here.prob.end()), 0);
  use_instruction_set(instruction_sets().front());
  EXPECT_EQ(compute(labels, spec).prob, here.prob);
}

TEST(RayFaces, CloseAroundEveryDirectionUnlessTheRaysAreFlat) {
  for (const size_t count : {8, 32, 96, 512}) {
    const auto rays = golden_spiral_rays(static_cast<int>(count), {3, 1, 1});
    EXPECT_EQ(ray_faces({3, {}, {}, {3, 1, 1}, rays}).size(), 2 * count - 4);
  }
  EXPECT_THAT(ray_faces({3, {}, {}, {1, 1, 1}, planar_rays(8)}), testing::IsEmpty());
  EXPECT_THAT(ray_faces({3, {}, {}, {1, 1, 1}, {{1, 0, 0}}}), testing::IsEmpty());
}

TEST(RayTable, FindsTiesOnlyWhereThePositionMatters) {
  const auto first_tie = [](int rays, int ray) {
    const RayTable table({2, {1, 64, 64}, {1, 1, 1}, {1, 1, 1}, planar_rays(rays)});
    return table.first_tie(ray) == table.length() ? -1 : table.first_tie(ray);
  };
  EXPECT_EQ(first_tie(12, 1), 0);  // sin 30 degrees is a half.
  EXPECT_EQ(first_tie(12, 0), -1);
  for (int ray = 0; ray < 32; ++ray) EXPECT_EQ(first_tie(32, ray), -1);
}

}  // namespace
}  // namespace starfeed::stardist
