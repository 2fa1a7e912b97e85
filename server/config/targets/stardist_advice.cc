#include "server/config/targets/stardist_advice.h"

#include <fmt/format.h>

#include "kernels/targets/stardist/star_fit.h"
#include "kernels/targets/stardist/stardist_target.h"
#include "server/common/text.h"
#include "server/config/targets/stardist_keys.h"

namespace starfeed::stardist {
namespace {

StarFit fit_with(int rays, const TrainingObjects& objects, Recipe recipe) {
  recipe.stardist.explicit_rays.clear();
  recipe.stardist.ray_count = rays;
  return star_fit(objects.examples, spec_of(recipe)).value_or(StarFit());
}

bool is_poor(const StarFit& fit) { return fit.poor_share >= 0.05; }

std::string warning_of(const StarFit& fit) {
  return fmt::format(
      "{:.0f} % of the objects are far from star-convex, so StarDist cannot outline them whole: "
      "targets: [cellpose] suits long and branched cells, and `starfeed train` chooses it by "
      "itself",
      100 * fit.poor_share);
}

// An object keeps at least five pixels of the grid, and stays within the network's field of view.
Vec3 grid_for(Vec3 median, const Recipe& recipe) {
  const bool flat = recipe.dimensions == 2;
  if (recipe.anisotropy[kY] == recipe.anisotropy[kX])
    median[kY] = median[kX] = std::min(median[kY], median[kX]);
  Vec3 grid{1, 1, 1};
  for (int axis = 3 - recipe.dimensions; axis < 3; ++axis) {
    grid[axis] = median[axis] >= (flat ? 128 : 96)  ? 8
                 : median[axis] >= (flat ? 64 : 48) ? 4
                 : median[axis] >= (flat ? 10 : 16) ? 2
                                                    : 1;
  }
  return grid;
}

}  // namespace

Advice propose(const TrainingObjects& objects, Recipe& recipe) {
  Settings& settings = recipe.stardist;
  settings.grid = grid_for(objects.median_extents, recipe);
  // StarDist's default, or more while that is worth it.
  settings.ray_count = usual_ray_count(recipe.dimensions);
  StarFit fit = fit_with(settings.ray_count, objects, recipe);
  while (fit.mean < 0.9 && settings.ray_count < 128) {
    const StarFit better = fit_with(2 * settings.ray_count, objects, recipe);
    if (better.mean < fit.mean + 0.03) break;
    fit = better;
    settings.ray_count *= 2;
  }
  Advice advice;
  advice.settings = {
      {fmt::format("grid: [{}]", fmt::join(recipe.spatial(settings.grid), ", ")),
       "the median object is " + format_shape(recipe.spatial(objects.median_extents))},
      {fmt::format("n_rays: {}", settings.ray_count),
       "`starfeed check` shows how well they rebuild the objects"}};
  if (!is_poor(fit)) return advice;
  advice.settings.push_back(
      {"# targets: [cellpose]", "many objects are not star-convex; not for a StarDist model"});
  advice.warnings.push_back(warning_of(fit));
  return advice;
}

Advice judge(const TrainingObjects& objects, const Recipe& recipe) {
  const std::optional<StarFit> fit = star_fit(objects.examples, spec_of(recipe));
  if (!fit) return {};
  const int rays = recipe.stardist.ray_count;
  Advice advice;
  advice.facts.push_back({"mean_iou", fit->mean, "star fit",
                          fmt::format("mean IoU {:.3f} with {} rays", fit->mean, rays)});
  if (!recipe.has_target(kName)) return advice;
  if (is_poor(*fit)) {
    // Too few rays, or listed ones, may fit anything poorly.
    const int usual = usual_ray_count(recipe.dimensions);
    const bool is_ample = rays >= usual && recipe.stardist.explicit_rays.empty();
    const StarFit ample = is_ample ? *fit : fit_with(std::max(rays, usual), objects, recipe);
    if (is_poor(ample)) advice.warnings.push_back(warning_of(ample));
  }
  if (fit->mean < 0.8) {
    advice.warnings.push_back(fmt::format(
        "{} rays rebuild the objects with a mean IoU of only {:.2f}: raise n_rays; if that "
        "does not help, the objects are not star-convex, or very small",
        rays, fit->mean));
  }
  return advice;
}

}  // namespace starfeed::stardist
