#include "server/config/recipe_keys.h"

#include <fmt/format.h>

#include "server/common/text.h"
#include "server/config/augment_keys.h"
#include "server/config/schema.h"
#include "server/config/synthetic_keys.h"
#include "server/config/targets/targets.h"

namespace starfeed {
namespace {

constexpr Integer kSide{1, kLongestSide};
constexpr Integer kClasses{1, kMaxClasses};
constexpr Number kVoxelSize{1e-4, 1e4};

constexpr std::string_view kBorders[] = {"mirror", "ignore"};
constexpr std::string_view kDtypes[] = {"float32", "float16"};

constexpr std::string_view kImageWeights[] = {"uniform", "by_area", "by_objects"};

constexpr std::string_view kWindowWeights[] = {"uniform", "by_labelled"};

void read_patch(const ConfigNode& value, Recipe& recipe) {
  const auto sides = value.list(2, 3, "[Y, X] or [Z, Y, X], e.g. [256, 256]");
  recipe.dimensions = static_cast<int>(sides.size());
  if (recipe.dimensions != recipe.facts.dimensions.value_or(recipe.dimensions)) {
    value.refuse_value(fmt::format("{0} numbers, as the daemon's data is {0}D", 5 - sides.size()));
  }
  for (size_t i = 0; i < sides.size(); ++i) {
    recipe.patch[3 - sides.size() + i] = static_cast<int>(kSide.read(sides[i]));
  }
  if (volume(recipe.patch) > kMaxPatchPixels) {
    value.refuse_value(fmt::format("at most {} pixels in all", kMaxPatchPixels));
  }
}

std::vector<std::string_view> target_names() {
  std::vector<std::string_view> names;
  for (const TargetKind& kind : target_kinds()) names.push_back(kind.name);
  return names;
}

Schema<Recipe> target_keys() {
  Schema<Recipe> all;
  for (const TargetKind& kind : target_kinds())
    all.keys.insert(all.keys.end(), kind.keys.begin(), kind.keys.end());
  return all;
}

void read_targets(const ConfigNode& value, Recipe& recipe) {
  const std::vector<std::string_view> names = target_names();
  recipe.targets.clear();
  for (const ConfigNode& item :
       value.list(0, SIZE_MAX, "a list, such as [stardist], or [] for none"))
    recipe.targets.emplace(names[item.choice(names)]);
}

void read_anisotropy(const ConfigNode& value, Recipe& recipe) {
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

void read_class_count(const ConfigNode& value, Recipe& recipe) {
  recipe.class_count = static_cast<int>(kClasses.read(value));
  if (recipe.class_count > 1 && !recipe.facts.has_classes) {
    value.refuse(
        "is above 1, but nothing gives the objects' classes: set data.classes in the "
        "config to class images or a table, or data.class_names for outlines");
  }
}

const Schema<Sampling>& sampling_schema() {
  static const Schema<Sampling> kSchema{
      {{"images", "How often each image comes: `uniform`, `by_area` or `by_objects`",
        Words{kImageWeights}, &Sampling::images},
       {"windows",
        "`uniform`; or `by_labelled`, in proportion to their pixels that are not ignored, which is "
        "the default with `data.regions`",
        Words{kWindowWeights}, &Sampling::windows},
       {"class_balance", "The share of the samples that are picked so that all classes come alike",
        Number{0, 1}, &Sampling::class_balance}}};
  return kSchema;
}

void read_sampling(const ConfigNode& map, Recipe& recipe) {
  read_keys(sampling_schema(), map, recipe.sampling);
  if (recipe.sampling.class_balance > 0 && !recipe.facts.has_classes) {
    map.find("class_balance")->refuse("needs the objects' classes: set data.classes in the config");
  }
}

}  // namespace

const Schema<Recipe>& recipe_schema() {
  using namespace json_schemas;
  using R = const Recipe&;
  static const std::string kTargetsMeaning = fmt::format(
      "What is computed from the labels: any of `{}`. With `[]`, batches have the labels instead.",
      fmt::join(target_names(), "`, `"));
  static const auto kSchema =
      Schema<Recipe>{
          {{"seed", "The seed of the random numbers for sampling and augmentation", Natural(),
            &Recipe::seed},
           {"batch_size", "A batch's samples", Integer{1, kMaxBatchSize}, &Recipe::batch_size},
           {"patch_size", "`[Y, X]`, or `[Z, Y, X]` for 3D; an override keeps the count",
            list(kSide.json_schema(), 2, 3), read_patch,
            [](R r) { return Json(r.spatial(r.patch)); }},
           {"foreground_prob", "The chance that a window is picked from those that hold an object",
            Number{0, 1}, &Recipe::foreground_prob},
           {"targets", kTargetsMeaning,
            with_default({{"type", "array"}, {"items", Words{target_names()}.json_schema()}},
                         Recipe().targets),
            read_targets, [](R r) { return Json(r.targets); }}}}
          .with(target_keys())
          .with({{{"anisotropy",
                   "3D only: a voxel's size, or `auto`, from the training objects' median extents. "
                   "By default it is what the files state, or else `[1, 1, 1]`.",
                   either({word("auto"), list(kVoxelSize.json_schema(), 3, 3)}), read_anisotropy,
                   [](R r) { return r.dimensions == 2 ? Json() : Json(r.anisotropy); }},
                  {"validation_patches",
                   "The size of the validation split; by default one for each image",
                   Integer{1, 1 << 30}, &Recipe::validation_patches},
                  {"n_classes",
                   "Adds `prob_class` or `class_map`. With 1 and no `data.classes`, every object "
                   "is class 1.",
                   kClasses.json_schema(), read_class_count,
                   [](R r) { return kClasses.write(r.class_count); }},
                  {"sampling", "How often each image and class comes",
                   sampling_schema().json_schema(), read_sampling,
                   [](R r) { return write_keys(sampling_schema(), r.sampling); }},
                  {"border",
                   "What lies beyond the image: its reflection, or with `ignore`, image 0 and "
                   "label -1",
                   Words{kBorders}, &Recipe::border},
                  {"dtype", "`float16` gives the same values rounded, in every float array",
                   Words{kDtypes}, &Recipe::dtype},
                  synthetic_key()}})
          .with(augment_keys());
  return kSchema;
}

Recipe read_recipe(const ConfigNode& map, const DataFacts& facts) {
  require_key(map, "patch_size", "[256, 256]");
  Recipe recipe;
  recipe.facts = facts;
  if (facts.stated_anisotropy) recipe.anisotropy = *facts.stated_anisotropy;
  if (facts.has_regions) recipe.sampling.windows = Sampling::Windows::kByLabelled;
  read_known_keys(recipe_schema(), map, recipe);
  for (const TargetKind& kind : target_kinds()) {
    if (kind.finish != nullptr) kind.finish(map, recipe);
  }
  take_defaults_from_data(map, recipe);
  check_synthetic(map, recipe);
  return recipe;
}

std::string recipe_json(const Recipe& recipe) { return write_keys(recipe_schema(), recipe).dump(); }

}  // namespace starfeed
