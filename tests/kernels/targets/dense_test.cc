// For the sanitizers and for other processors. The Python tests hold these against their oracles.
#include <gmock/gmock.h>

#include "kernels/targets/cellpose/cellpose_target.h"
#include "kernels/targets/hover/hover_target.h"
#include "kernels/targets/unet/nearest_objects.h"
#include "kernels/targets/unet/unet_target.h"
#include "tests/kernels/every_instruction_set.h"
#include "tests/kernels/random_labels.h"

namespace starfeed {
namespace {

using reference::between;
using reference::Labels;

class DenseTargets : public EveryInstructionSet {
 protected:
  Labels sample_labels(int dimensions) {
    Vec3 shape{1, 1, 1};
    for (int axis = 3 - dimensions; axis < 3; ++axis)
      shape[axis] = between(random_, 1, dimensions == 2 ? 40 : 11);
    return reference::random_labels(shape, random_);
  }

  std::vector<float> vectors(const Target& target, const Labels& labels) {
    const PackedTarget packed =
        target.make_cpu_kernel(pool_)({labels.values, labels.values, {}}, StageTimer());
    const auto values = std::get<0>(packed.sections[0]);
    return {values.begin(), values.end()};
  }

  std::mt19937 random_{0};
};
STARFEED_ON_EVERY_INSTRUCTION_SET(DenseTargets);

TEST_P(DenseTargets, EachPixelOfAnObjectHasAVectorOfLengthOneAtMost) {
  for (int round = 0; round < 20; ++round) {
    const int dimensions = 2 + round % 2;
    const Labels labels = sample_labels(dimensions);
    const auto values =
        dimensions * std::ranges::count_if(labels.values, [](int32_t label) { return label > 0; });
    const auto all_fit =
        testing::AllOf(testing::SizeIs(values), testing::Each(testing::FloatNear(0, 1)));
    EXPECT_THAT(vectors(cellpose::CellposeTarget(dimensions, labels.shape), labels), all_fit);
    if (dimensions == 3) continue;
    EXPECT_THAT(vectors(hover::HoverTarget(labels.shape), labels), all_fit);
  }
}

TEST_P(DenseTargets, FlowsPointToTheMiddleOfALine) {
  const Labels line{{1, 1, 5}, {1, 1, 1, 1, 1}};
  EXPECT_THAT(vectors(cellpose::CellposeTarget(2, line.shape), line),
              testing::ElementsAre(0, 1, 0, 1, 0, 0, 0, -1, 0, -1));
}

TEST_P(DenseTargets, GapsAreThoseOfAFullSearch) {
  unet::NearestObjects finder;
  PatchObjects objects;
  for (int round = 0; round < 8; ++round) {
    const Labels labels = sample_labels(2 + round % 2);
    const Vec3& shape = labels.shape;
    const unet::UnetTarget target({shape, {2, 1, 1}, 10, 1});
    objects.find(labels.values, shape);
    const std::span<const float> gaps =
        finder.gaps(objects.runs, objects.pieces(), shape, target.reach());
    reference::for_each_pixel(shape, {1, 1, 1}, [&](const Vec3& p) {
      std::array<double, 8> nearest{};
      nearest.fill(1e9);
      for (const starfeed::Run& run : objects.runs) {
        if (run.label < 0) continue;
        const int across = std::max({run.begin - p[kX], p[kX] - run.end + 1, 0});
        nearest[run.label] =
            std::min(nearest[run.label], std::hypot(2 * (run.z - p[kZ]), run.y - p[kY], across));
      }
      std::ranges::sort(nearest);
      ASSERT_NEAR(std::min<double>(gaps[flat_index(shape, p[kZ], p[kY], p[kX])], 4.9),
                  std::min(nearest[0] + nearest[1], 4.9), 1e-5);
    });
  }
}

}  // namespace
}  // namespace starfeed
