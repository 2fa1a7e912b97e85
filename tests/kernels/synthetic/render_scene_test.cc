#include <cmath>

#include "kernels/cpu/render.h"
#include "kernels/plan/scene.h"
#include "tests/kernels/every_instruction_set.h"

namespace starfeed {
namespace {

constexpr Vec3 kPatch{6, 21, 301};  // Wider than a tile, and no multiple of a vector.

class RenderScene : public EveryInstructionSet {
 protected:
  // Without any field, so that the objects have their exact shapes.
  RenderScene() {
    scene_.table.channels = 1;
    std::ranges::copy(std::array{2.0F, 1.0F, 1.0F}, scene_.table.spacing);
    scene_.table.reach = 3;
    scene_.table.step = 1;
    scene_.weights.push_back({1});
  }

  void add_ellipsoid(const std::array<float, 3>& centre, const std::array<float, 3>& radii) {
    SceneObject& object = scene_.objects.emplace_back();
    for (int axis = 0; axis < 3; ++axis) {
      object.hi[axis] = kPatch[axis];
      object.centre[axis] = centre[axis];
      object.axes[axis][axis] = 1;
      object.inverse_radii[axis] = 1 / radii[axis];
    }
    object.least_radius = std::ranges::min(radii);
    object.label = static_cast<int>(scene_.objects.size());
    object.level = 0.5;
    object.sharpness = 1;
  }

  void render() {
    scene_.list_bands(kPatch);
    const Normalization channel;
    const SamplePlan plan{
        {.normalization = {&channel, 1}}, {}, {}, std::make_shared<Scene>(scene_)};
    cpu::Scratch scratch;
    cpu::render(plan, kPatch, pool_, image, labels, scratch);
  }
  int32_t label_at(const Vec3& at) const { return labels[flat_index(kPatch, at[0], at[1], at[2])]; }

  Scene& scene() { return scene_; }

  std::vector<float> image = std::vector<float>(volume(kPatch));
  std::vector<int32_t> labels = std::vector<int32_t>(volume(kPatch));

 private:
  Scene scene_;
};
STARFEED_ON_EVERY_INSTRUCTION_SET(RenderScene);

TEST_P(RenderScene, AnEllipsoidHasThePixelsWithinIt) {
  add_ellipsoid({5.2F, 9.7F, 270.3F}, {4.5F, 8, 40});
  render();
  for_each_pixel({{}, kPatch}, [&](const Vec3& at) {
    const double radius =
        std::hypot((2 * at[kZ] - 5.2) / 4.5, (at[kY] - 9.7) / 8, (at[kX] - 270.3) / 40);
    if (std::abs(radius - 1) < 1e-3) return;
    EXPECT_EQ(label_at(at), radius < 1 ? 1 : 0);
    if (std::abs(radius - 1) < 0.2) return;
    EXPECT_EQ(image[flat_index(kPatch, at[kZ], at[kY], at[kX])], radius < 1 ? 0.5F : 0);
  });
}

TEST_P(RenderScene, BallsThatOverlapMeetHalfWay) {
  add_ellipsoid({4, 10, 20}, {8, 8, 8});
  add_ellipsoid({4, 10, 31}, {8, 8, 8});
  render();
  for (int x = 13; x < 39; ++x) EXPECT_EQ(label_at({2, 10, x}), x <= 25 ? 1 : 2) << x;
}

TEST_P(RenderScene, AnObjectWithoutALabelShowsOnlyInTheImage) {
  add_ellipsoid({4, 10, 20}, {8, 8, 8});
  scene().objects[0].label = 0;
  scene().objects[0].layer = kDebrisLayer;
  scene().weights[0][kDebrisLayer] = 4;
  render();
  EXPECT_EQ(std::ranges::max(labels), 0);
  EXPECT_EQ(std::ranges::max(image), 2);
}

}  // namespace
}  // namespace starfeed
