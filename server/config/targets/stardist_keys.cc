#include "server/config/targets/stardist_keys.h"

#include <fmt/format.h>

#include <bit>

#include "kernels/targets/stardist/ray_table.h"
#include "kernels/targets/stardist/stardist_target.h"
#include "server/common/text.h"

namespace starfeed::stardist {
namespace {

using namespace json_schemas;
using R = const Recipe&;

constexpr Integer kGridStep{1, 64};
constexpr Integer kCrop{0, kLongestSide};
constexpr Number kRayStep{-16, 16};

void read_grid(const ConfigNode& value, Recipe& recipe) {
  const size_t count = recipe.dimensions;
  const auto steps = value.list(count, count, fmt::format("{} numbers, like patch_size", count));
  for (size_t i = 0; i < count; ++i) {
    const size_t axis = 3 - count + i;
    const auto step = static_cast<int>(kGridStep.read(steps[i]));
    if (!std::has_single_bit(static_cast<unsigned>(step))) {
      value.refuse_value("powers of two (1, 2, 4, ...)");
    }
    if (recipe.patch[axis] % step != 0) {
      value.refuse(fmt::format(
          "{} does not divide patch_size {}: change the patch's {} to {}, or use a finer grid",
          step, format_shape(recipe.spatial(recipe.patch)), recipe.patch[axis],
          round_up(recipe.patch[axis], step)));
    }
    recipe.stardist.grid[axis] = step;
  }
}

void read_explicit_rays(const ConfigNode& value, Recipe& recipe) {
  if (recipe.dimensions == 2) value.refuse("is for 3D patches only: use n_rays");
  const std::string expected = fmt::format("a list of 1 to {} vectors [Z, Y, X]", kMaxRays);
  for (const ConfigNode& item : value.list(1, kMaxRays, expected)) {
    const auto parts = item.list(3, 3, "a vector [Z, Y, X]");
    Ray& ray = recipe.stardist.explicit_rays.emplace_back();
    for (int axis = 0; axis < 3; ++axis) {
      ray[axis] = static_cast<float>(kRayStep.read(parts[axis]));
    }
    if (RayTable::length_needed({3, recipe.patch, {}, {}, {ray}}) > RayTable::kMaxLength) {
      item.refuse("is too short to leave the patch: scale it to a length of about 1");
    }
  }
  recipe.stardist.ray_count = static_cast<int>(recipe.stardist.explicit_rays.size());
}

void read_ray_count(const ConfigNode& value, Recipe& recipe) {
  if (recipe.stardist.explicit_rays.empty()) {
    recipe.stardist.ray_count = static_cast<int>(value.integer(recipe.dimensions + 1, kMaxRays));
  } else if (value.integer(1, kMaxRays) != recipe.stardist.ray_count) {
    value.refuse(fmt::format("is {}, but rays lists {}: remove one of the two keys", value.scalar,
                             recipe.stardist.ray_count));
  }
}

void read_completion(const ConfigNode& value, Recipe& recipe) {
  recipe.stardist.shape_completion = value.boolean();
  if (!recipe.stardist.shape_completion) return;
  if (recipe.dimensions == 3) value.refuse("is for 2D patches only, as in StarDist: remove it");
  const int crop = recipe.window_margin = recipe.stardist.completion_crop;
  const int coarsest = std::max(recipe.stardist.grid[kY], recipe.stardist.grid[kX]);
  if (crop % coarsest != 0) {
    value.refuse(fmt::format("needs a completion_crop that the grid divides: change {} to {}", crop,
                             round_up(crop, coarsest)));
  }
  if (2 * crop >= std::min(recipe.patch[kY], recipe.patch[kX])) {
    value.refuse(
        fmt::format("would crop {} pixels off each side of a {} patch, and leave nothing: "
                    "lower completion_crop, or enlarge patch_size",
                    crop, format_shape(recipe.spatial(recipe.patch))));
  }
}

}  // namespace

std::vector<Key<Recipe>> keys() {
  return {
      {"rays", "3D only, instead of `n_rays`: a list of `[Z, Y, X]` steps, used as they are",
       list(list(kRayStep.json_schema(), 3, 3), 1, kMaxRays), read_explicit_rays,
       [](R r) {
         return r.stardist.explicit_rays.empty() ? Json() : Json(r.stardist.explicit_rays);
       }},
      {"n_rays",
       "By default 32, or 96 in 3D. The least is 3, or 4 in 3D, unless `rays` lists fewer. Rays "
       "times the patch's diagonal must stay below about 4 million.",
       Integer{1, kMaxRays}.json_schema(), read_ray_count,
       [](R r) { return r.stardist.ray_count; }},
      {"grid",
       "StarDist's arrays have every n-th pixel: by default 1, or powers of two that divide the "
       "patch",
       list(kGridStep.json_schema(), 2, 3), read_grid,
       [](R r) { return Json(r.spatial(r.stardist.grid)); }},
      {"completion_crop", "What shape completion crops off each side. The grid must divide it.",
       with_default(kCrop.json_schema(), Settings().completion_crop),
       [](const ConfigNode& v, Recipe& r) {
         r.stardist.completion_crop = static_cast<int>(kCrop.read(v));
       },
       [](R r) { return r.stardist.completion_crop; }},
      {"shape_completion", "2D only: distances reach beyond the image that the network sees",
       with_default(Boolean::json_schema(), false), read_completion,
       [](R r) { return r.stardist.shape_completion; }}};
}

void finish(const ConfigNode& map, Recipe& recipe) {
  constexpr double kMaxEntries = 1 << 22;
  if (recipe.stardist.ray_count == 0)
    recipe.stardist.ray_count = usual_ray_count(recipe.dimensions);
  const int rays = recipe.stardist.ray_count;
  if (RayTable::length_needed(spec_of(recipe)) * rays <= kMaxEntries) return;
  map.find("patch_size")
      ->refuse(fmt::format("is too long for {} rays: use a smaller patch or fewer rays", rays));
}

Spec spec_of(const Recipe& recipe) {
  const Settings& settings = recipe.stardist;
  Spec spec{recipe.dimensions, recipe.patch, settings.grid, recipe.anisotropy,
            settings.explicit_rays};
  if (spec.rays.empty()) {
    spec.rays = spec.dimensions == 2 ? planar_rays(settings.ray_count)
                                     : golden_spiral_rays(settings.ray_count, spec.anisotropy);
  }
  if (settings.shape_completion) spec.completion_crop = settings.completion_crop;
  spec.class_count = recipe.class_count;
  spec.fills_holes = recipe.facts.targets_fill_holes;
  return spec;
}

std::shared_ptr<const Target> make(const Recipe& recipe) {
  return std::make_shared<StarDistTarget>(spec_of(recipe));
}

}  // namespace starfeed::stardist
