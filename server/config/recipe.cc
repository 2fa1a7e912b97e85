#include "server/config/recipe.h"

#include <fmt/format.h>

#include <bit>

#include "kernels/ray_table.h"
#include "server/common/text.h"
#include "server/config/sections.h"

namespace starfeed {
namespace {

constexpr int kLongestSide = 1 << 15;
constexpr Whole kSide{1, kLongestSide};
constexpr Whole kGridStep{1, 64};
constexpr Whole kClasses{1, kMostClasses};
constexpr Number kVoxelSize{1e-4, 1e4};
constexpr Number kRayStep{-16, 16};
constexpr double kMostTableEntries = 1 << 22;

constexpr std::string_view kBorders[] = {"mirror", "ignore"};
constexpr std::string_view kDtypes[] = {"float32", "float16"};

constexpr std::string_view kImageWeights[] = {"uniform", "by_area", "by_objects"};

void read_patch(const Setting& value, Recipe& recipe) {
  const auto sides = value.list(2, 3, "[Y, X] or [Z, Y, X], e.g. [256, 256]");
  recipe.dimensions = static_cast<int>(sides.size());
  if (recipe.dimensions != recipe.facts.dimensions.value_or(recipe.dimensions)) {
    value.refuse_value(fmt::format("{0} numbers, as the daemon's data is {0}D", 5 - sides.size()));
  }
  for (size_t i = 0; i < sides.size(); ++i) {
    recipe.patch[3 - sides.size() + i] = static_cast<int>(kSide.read(sides[i]));
  }
  if (volume(recipe.patch) > kMostPatchPixels) {
    value.refuse_value(fmt::format("at most {} pixels in all", kMostPatchPixels));
  }
  recipe.ray_count = usual_ray_count(recipe.dimensions);
}

void read_grid(const Setting& value, Recipe& recipe) {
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
    recipe.grid[axis] = step;
  }
}

void read_anisotropy(const Setting& value, Recipe& recipe) {
  if (recipe.dimensions == 2) value.refuse("is for 3D patches only: remove it");
  if (value.is_word("auto")) {
    if (!recipe.facts.anisotropy) {
      value.refuse("is auto, but the training masks have no object to measure: give [Z, Y, X]");
    }
    recipe.anisotropy = *recipe.facts.anisotropy;
    recipe.anisotropy_is_measured = true;
    return;
  }
  const auto sizes = value.list(3, 3, "auto or a voxel's size as [Z, Y, X]");
  for (int axis = 0; axis < 3; ++axis) recipe.anisotropy[axis] = kVoxelSize.read(sizes[axis]);
}

void read_explicit_rays(const Setting& value, Recipe& recipe) {
  if (recipe.dimensions == 2) value.refuse("is for 3D patches only: use n_rays");
  const std::string expected = fmt::format("a list of 1 to {} vectors [Z, Y, X]", kMostRays);
  for (const Setting& item : value.list(1, kMostRays, expected)) {
    const auto parts = item.list(3, 3, "a vector [Z, Y, X]");
    Ray& ray = recipe.explicit_rays.emplace_back();
    for (int axis = 0; axis < 3; ++axis) {
      ray[axis] = static_cast<float>(kRayStep.read(parts[axis]));
    }
    if (RayTable::length_needed({3, recipe.patch, {}, {}, {ray}}) > RayTable::kMaxLength) {
      item.refuse("is too short to leave the patch: scale it to a length of about 1");
    }
  }
  recipe.ray_count = static_cast<int>(recipe.explicit_rays.size());
}

void read_ray_count(const Setting& value, Recipe& recipe) {
  if (recipe.explicit_rays.empty()) {
    recipe.ray_count = static_cast<int>(value.integer(recipe.dimensions + 1, kMostRays));
  } else if (value.integer(1, kMostRays) != recipe.ray_count) {
    value.refuse(fmt::format("is {}, but rays lists {}: remove one of the two keys", value.scalar,
                             recipe.ray_count));
  }
}

void read_class_count(const Setting& value, Recipe& recipe) {
  recipe.class_count = static_cast<int>(kClasses.read(value));
  if (recipe.class_count > 1 && !recipe.facts.has_classes) {
    value.refuse(
        "is above 1, but nothing gives the objects' classes: set data.classes in the "
        "config to class images or a table");
  }
}

const Schema<Sampling>& sampling_schema() {
  static const Schema<Sampling> kSchema{
      {{"images", "How often each image comes: `uniform`, `by_area` or `by_objects`",
        Words{kImageWeights}, &Sampling::images},
       {"class_balance",
        "The share of the samples that draw a class first, and then one of its objects",
        Number{0, 1}, &Sampling::class_balance}}};
  return kSchema;
}

void read_sampling(const Setting& map, Recipe& recipe) {
  read_keys(sampling_schema(), map, recipe.sampling);
  if (recipe.sampling.class_balance > 0 && !recipe.facts.has_classes) {
    map.find("class_balance")->refuse("needs the objects' classes: set data.classes in the config");
  }
}

void read_completion(const Setting& value, Recipe& recipe) {
  recipe.shape_completion = value.boolean();
  if (!recipe.shape_completion) return;
  if (recipe.dimensions == 3) value.refuse("is for 2D patches only, as in StarDist: remove it");
  const int crop = recipe.window_margin = recipe.completion_crop;
  const int coarsest = std::max(recipe.grid[kY], recipe.grid[kX]);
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

Json spatial_json(const Recipe& recipe, const Vec3& all) {
  return std::vector(recipe.spatial(all).begin(), recipe.spatial(all).end());
}

}  // namespace

const Schema<Recipe>& recipe_schema() {
  using namespace shapes;
  using R = const Recipe&;
  static const Schema<Recipe> kSchema{
      {{"seed", "Of all sampling and augmentation", Natural(), &Recipe::seed},
       {"batch_size", "A batch's samples", Whole{1, kMostBatchSize}, &Recipe::batch_size},
       {"patch_size", "`[Y, X]`, or `[Z, Y, X]` for 3D; an override keeps the count",
        list(kSide.shape(), 2, 3), read_patch, [](R r) { return spatial_json(r, r.patch); }},
       {"foreground_prob", "The chance that a window is drawn from those that hold an object",
        Number{0, 1}, &Recipe::foreground_prob},
       {"rays", "3D only, instead of `n_rays`: a list of `[Z, Y, X]` steps, used as they are",
        list(list(kRayStep.shape(), 3, 3), 1, kMostRays), read_explicit_rays,
        [](R r) { return r.explicit_rays.empty() ? Json() : Json(r.explicit_rays); }},
       {"n_rays",
        "By default 32, or 96 in 3D. The least is 3, or 4 in 3D, unless `rays` lists fewer. Rays "
        "times the patch's diagonal must stay below about 4 million.",
        Whole{1, kMostRays}.shape(), read_ray_count, [](R r) { return r.ray_count; }},
       {"grid",
        "Targets are made at every n-th pixel: by default 1, or powers of two that divide the "
        "patch",
        list(kGridStep.shape(), 2, 3), read_grid, [](R r) { return spatial_json(r, r.grid); }},
       {"anisotropy",
        "3D only: a voxel's size, or `auto`, from the training objects' median extents",
        with_default(either({word("auto"), list(kVoxelSize.shape(), 3, 3)}), Recipe().anisotropy),
        read_anisotropy, [](R r) { return r.dimensions == 2 ? Json() : Json(r.anisotropy); }},
       {"validation_patches", "The size of the validation split; by default one for each image",
        Whole{1, 1 << 30}, &Recipe::validation_patches},
       {"n_classes", "Adds `prob_class`. With 1 and no `data.classes`, every object is class 1.",
        kClasses.shape(), read_class_count, [](R r) { return kClasses.write(r.class_count); }},
       {"sampling", "How often each image and class comes", sampling_schema().shape(),
        read_sampling, [](R r) { return write_keys(sampling_schema(), r.sampling); }},
       {"completion_crop", "What shape completion crops off each side. The grid must divide it.",
        Whole{0, kLongestSide}, &Recipe::completion_crop},
       {"shape_completion", "2D only: distances reach beyond the image that the network sees",
        with_default(Boolean::shape(), false), read_completion,
        [](R r) { return r.shape_completion; }},
       {"border",
        "What lies beyond the image: its reflection, or with `ignore`, image 0 and label -1",
        Words{kBorders}, &Recipe::border},
       {"dtype", "`float16` gives the same values rounded, in every float array", Words{kDtypes},
        &Recipe::dtype},
       {"augment", "A list of steps, the geometric ones first", steps_shape(),
        [](const Setting& v, Recipe& r) { r.augment = read_steps(v, r); },
        [](R r) { return write_steps(r.augment, r); }}}};
  return kSchema;
}

TargetSpec Recipe::target_spec() const {
  TargetSpec spec{dimensions, patch, grid, anisotropy, explicit_rays};
  if (spec.rays.empty()) {
    spec.rays =
        dimensions == 2 ? planar_rays(ray_count) : golden_spiral_rays(ray_count, anisotropy);
  }
  if (shape_completion) spec.completion_crop = completion_crop;
  spec.with_classes = class_count > 0;
  return spec;
}

Vector Recipe::spacing() const {
  Anisotropy sizes = anisotropy;
  // Measured extents differ in Y and X by chance, where the pixels are square.
  if (anisotropy_is_measured) sizes[kY] = sizes[kX] = (sizes[kY] + sizes[kX]) / 2;
  const double finest = *std::min_element(sizes.begin(), sizes.end());
  return {sizes[kZ] / finest, sizes[kY] / finest, sizes[kX] / finest};
}

Recipe read_recipe(const Setting& map, const DataFacts& facts) {
  require_key(map, "patch_size", "[256, 256]");
  Recipe recipe;
  recipe.facts = facts;
  read_known_keys(recipe_schema(), map, recipe);
  if (RayTable::length_needed(recipe.target_spec()) * recipe.ray_count > kMostTableEntries) {
    map.find("patch_size")
        ->refuse(fmt::format("is too long for {} rays: use a smaller patch or fewer rays",
                             recipe.ray_count));
  }
  return recipe;
}

std::string recipe_json(const Recipe& recipe) { return write_keys(recipe_schema(), recipe).dump(); }

std::string_view dtype_name(Dtype dtype) { return kDtypes[static_cast<int>(dtype)]; }

}  // namespace starfeed
