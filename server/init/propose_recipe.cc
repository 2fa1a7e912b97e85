#include "server/init/propose_recipe.h"

#include <cmath>
#include "server/config/targets/targets.h"

namespace starfeed {
namespace {

// The files' voxel size, or else what makes the median object round.
Anisotropy choose_anisotropy(const DataFacts& facts) {
  if (facts.stated_anisotropy) return *facts.stated_anisotropy;
  Anisotropy sizes = *facts.anisotropy;
  // Pixels are square, and extents differ by chance.
  sizes[kY] = sizes[kX] = (sizes[kY] + sizes[kX]) / 2;
  const double finest = *std::min_element(sizes.begin(), sizes.end());
  for (double& size : sizes) size = std::min(std::round(100 * size / finest) / 100, 1e4);
  return sizes;
}

void choose_patch(const DataStatistics& statistics, Recipe& recipe) {
  const bool flat = recipe.dimensions == 2;
  const Vec3 grid = coarsest_grid(make_targets(recipe));
  Vec3 large = statistics.extents_at(0.95);
  Vec3 room = statistics.smallest_image;
  if (recipe.anisotropy[kY] == recipe.anisotropy[kX]) {
    large[kY] = large[kX] = std::max(large[kY], large[kX]);
    room[kY] = room[kX] = std::min(room[kY], room[kX]);
  }
  for (int axis = 3 - recipe.dimensions; axis < 3; ++axis) {
    const int multiple =
        grid[axis] * (flat ? 8 : 4);  // StarDist's U-Nets halve three times, or twice.
    const int usual = flat ? 256 : static_cast<int>(96 / recipe.anisotropy[axis]);
    const int wanted = round_up(std::clamp(2 * large[axis], usual, flat ? 1024 : 192), multiple);
    recipe.patch[axis] = std::max(std::min(wanted, room[axis] / multiple * multiple), multiple);
  }
}

}  // namespace

ProposedRecipe propose_recipe(const Dataset& data, const DataStatistics& statistics) {
  ProposedRecipe proposed;
  Recipe& recipe = proposed.recipe;
  recipe.facts.stated_anisotropy = data.facts.stated_anisotropy;
  recipe.dimensions = *data.facts.dimensions;
  if (recipe.dimensions == 3) {
    recipe.anisotropy = choose_anisotropy(data.facts);
    recipe.batch_size = 2;
  }
  const TrainingObjects objects{statistics.extents_at(0.5),
                                sample_shapes(data.train, recipe.dimensions)};
  for (const TargetKind& kind : target_kinds()) {
    if (kind.propose != nullptr && recipe.has_target(kind.name))
      proposed.advice.push_back(kind.propose(objects, recipe));
  }
  choose_patch(statistics, recipe);
  if (!data.facts.class_names.empty()) return proposed;  // They set the count.
  for (const auto* split : data.splits()) {
    for (const SourceImage& image : *split) {
      for (const int32_t number : image.classes.by_code)
        recipe.class_count = std::max({recipe.class_count, number, 1});
    }
  }
  return proposed;
}

}  // namespace starfeed
