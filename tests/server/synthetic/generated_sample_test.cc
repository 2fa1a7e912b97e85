#include "server/synthetic/generated_sample.h"

#include "kernels/cpu/cpu_backend.h"
#include "kernels/plan/scene.h"
#include "server/config/recipe_keys.h"
#include "tests/kernels/every_instruction_set.h"

namespace starfeed {
namespace {

class Generated : public EveryInstructionSet {
 protected:
  using Rendered = std::pair<std::vector<float>, std::vector<int32_t>>;

  Rendered render(const SamplePlan& plan, const Recipe& recipe) {
    Rendered result;
    const std::unique_ptr<Backend> backend = cpu::make_backend(pool_);
    backend->make_renderer({recipe.dimensions, recipe.patch}, {})(
        {&plan, 1}, {.with_labels = true}, [&](size_t /*i*/, const Sample& sample) {
          result = {{sample.image.begin(), sample.image.end()},
                    {sample.labels.begin(), sample.labels.end()}};
        });
    return result;
  }

  static std::vector<Recipe> recipes() {
    std::vector<Recipe> all;
    for (const std::string patch : {"[45, 67]", "[7, 22, 19], anisotropy: [2, 1, 1]"}) {
      const std::string text = "{synthetic: {channels: 3}, patch_size: " + patch + "}";
      all.push_back(read_recipe(parse_yaml(text, "", ""), {.has_files = false}));
    }
    return all;
  }
};
STARFEED_ON_EVERY_INSTRUCTION_SET(Generated);

TEST_P(Generated, HasTheSameBytesAsOnTheBestTarget) {
  for (const Recipe& recipe : recipes()) {
    for (uint64_t number = 0; number < 30; ++number) {
      const SamplePlan plan = generate_sample(recipe, Split::kTrain, number).plan;
      use_instruction_set(GetParam());
      const Rendered here = render(plan, recipe);
      use_instruction_set(instruction_sets().front());
      ASSERT_TRUE(render(plan, recipe) == here) << number;
    }
  }
}

TEST_P(Generated, NoCellIsCutByItsBox) {
  for (const Recipe& recipe : recipes()) {
    for (uint64_t number = 0; number < 30; ++number) {
      SamplePlan plan = generate_sample(recipe, Split::kTrain, number).plan;
      const std::vector<int32_t> boxed = render(plan, recipe).second;
      const auto scene = std::make_shared<Scene>(*plan.scene);
      for (SceneObject& object : scene->objects) {
        std::ranges::fill(object.lo, 0);
        std::ranges::copy(recipe.patch, object.hi);
      }
      scene->list_bands(recipe.patch);
      plan.scene = scene;
      ASSERT_TRUE(render(plan, recipe).second == boxed) << number;
    }
  }
}

}  // namespace
}  // namespace starfeed
