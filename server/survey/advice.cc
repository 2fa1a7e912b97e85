#include "server/survey/advice.h"

#include <cmath>

#include "server/survey/star_fit.h"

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

void choose_patch_and_grid(const Survey& survey, Recipe& recipe) {
  const bool flat = recipe.dimensions == 2;
  Vec3 median = survey.extents_at(0.5);
  Vec3 large = survey.extents_at(0.95);
  Vec3 room = survey.smallest_image;
  if (recipe.anisotropy[kY] == recipe.anisotropy[kX]) {
    median[kY] = median[kX] = std::min(median[kY], median[kX]);
    large[kY] = large[kX] = std::max(large[kY], large[kX]);
    room[kY] = room[kX] = std::min(room[kY], room[kX]);
  }
  for (int axis = 3 - recipe.dimensions; axis < 3; ++axis) {
    // An object keeps at least five pixels of the grid, and stays within the network's field of
    // view.
    int& grid = recipe.stardist.grid[axis];
    grid = median[axis] >= (flat ? 128 : 96)  ? 8
           : median[axis] >= (flat ? 64 : 48) ? 4
           : median[axis] >= (flat ? 10 : 16) ? 2
                                              : 1;
    const int multiple = grid * (flat ? 8 : 4);  // StarDist's U-Nets halve three times, or twice.
    const int usual = flat ? 256 : static_cast<int>(96 / recipe.anisotropy[axis]);
    const int wanted = round_up(std::clamp(2 * large[axis], usual, flat ? 1024 : 192), multiple);
    recipe.patch[axis] = std::max(std::min(wanted, room[axis] / multiple * multiple), multiple);
  }
}

// StarDist's default, or more while that is worth it.
void choose_rays(const Dataset& data, Recipe& recipe) {
  const auto fit_with = [&](int rays) {
    Recipe trial = recipe;
    trial.stardist.ray_count = rays;
    return star_fit(data.train, stardist::spec_of(trial)).value_or(StarFit()).mean;
  };
  recipe.stardist.ray_count = stardist::usual_ray_count(recipe.dimensions);
  for (double fit = fit_with(recipe.stardist.ray_count);
       fit < 0.9 && recipe.stardist.ray_count < 128;) {
    const double better = fit_with(2 * recipe.stardist.ray_count);
    if (better < fit + 0.03) break;
    fit = better;
    recipe.stardist.ray_count *= 2;
  }
}

}  // namespace

Recipe advise(const Dataset& data, const Survey& survey) {
  Recipe recipe;
  recipe.facts.stated_anisotropy = data.facts.stated_anisotropy;
  recipe.dimensions = *data.facts.dimensions;
  if (recipe.dimensions == 3) {
    recipe.anisotropy = choose_anisotropy(data.facts);
    recipe.batch_size = 2;
  }
  choose_patch_and_grid(survey, recipe);
  choose_rays(data, recipe);
  if (!data.facts.class_names.empty()) return recipe;  // They set the count.
  for (const auto* split : data.splits()) {
    for (const SourceImage& image : *split) {
      for (const int32_t own : image.classes.by_code)
        recipe.class_count = std::max({recipe.class_count, own, 1});
    }
  }
  return recipe;
}

}  // namespace starfeed
