#include "server/pipeline/split_recipe.h"

#include <set>

#include "kernels/base/half.h"
#include "server/common/errors.h"

namespace starfeed {
namespace {

template <class Kind>
bool may_apply_anywhere(const Recipe& recipe) {
  return std::ranges::any_of(recipe.step_lists(), may_apply<Kind>);
}

void leave_out_labels(Recipe& recipe, const std::vector<SourceImage>& images) {
  recipe.targets.clear();
  recipe.class_count = 0;
  recipe.synthetic = {};
  const bool is_by_area = recipe.sampling.images == Sampling::Images::kByArea;
  recipe.sampling = {is_by_area ? Sampling::Images::kByArea : Sampling::Images::kUniform};
  std::erase_if(recipe.augment, std::mem_fn(&Step::changes_objects));
  for (auto& steps : recipe.source_augment) {
    if (steps) std::erase_if(*steps, std::mem_fn(&Step::changes_objects));
  }
  std::erase_if(recipe.layers, [&](size_t layer) {
    const LayerFacts& facts = recipe.facts.layers[layer];
    const auto lacks_it = [&](const SourceImage& image) {
      return !image.layers[layer] || image.layers[layer]->channels() != facts.channels;
    };
    if (std::ranges::all_of(images, lacks_it)) return true;
    const auto lacking = std::ranges::find_if(images, lacks_it);
    if (lacking == images.end()) return false;
    throw DataError(
        "{} has no file of the layer {} with {}, but other unlabelled images have: add it, or "
        "leave "
        "the layer out of the stream's `layers`.",
        lacking->name, facts.name, count_of(facts.channels, "channel"));
  });
}

void check_values(const std::vector<SourceImage>& images, const Recipe& recipe) {
  const bool changes_values = std::ranges::any_of(recipe.step_lists(), [](const auto& steps) {
    return !std::ranges::all_of(steps, &Step::is_geometric);
  });
  for (const SourceImage& image : images) {
    if (recipe.dtype == Dtype::kFloat16 && image.pixels.largest > kLargestHalf) {
      throw ConfigError(
          "dtype float16 ends at {:g}, but {} reaches {:g}: use float32, or scale the "
          "images down with data.normalize.",
          kLargestHalf, image.name, image.pixels.largest);
    }
    for (const size_t layer : recipe.layers) {
      if (recipe.dtype != Dtype::kFloat16 || image.layers[layer]->pixels.largest <= kLargestHalf)
        continue;
      throw ConfigError(
          "dtype float16 ends at {:g}, but the layer {} of {} goes beyond that: use float32.",
          kLargestHalf, recipe.facts.layers[layer].name, image.name);
    }
    if (changes_values && image.pixels.largest > kLargestValue) {
      throw ConfigError(
          "the intensity steps in augment take values up to {:g}, but {} reaches {:g}: "
          "scale the images down with data.normalize.",
          kLargestValue, image.name, image.pixels.largest);
    }
  }
}

void check_extras(const Recipe& recipe, const Targets& targets) {
  if (!recipe.layers.empty() &&
      (recipe.synthetic.share > 0 || may_apply_anywhere<PasteObjectsStep>(recipe))) {
    throw ConfigError("{} objects that the layers do not show: remove it, or set `layers: []`.",
                      recipe.synthetic.share > 0 ? "synthetic generates" : "paste_objects adds");
  }
  std::set<std::string> names;
  const auto add = [&](const std::string& name) {
    if (names.insert(name).second) return;
    throw ConfigError("{} is the name of two of a batch's arrays: rename the layer or the view.",
                      name);
  };
  for (const auto& target : targets) {
    for (const ArraySpec& array : target->arrays()) names.insert(array.name);
  }
  for (const size_t layer : recipe.layers) add(recipe.facts.layers[layer].name);
  for (const View& view : recipe.views) add(view.name);
}

}  // namespace

Recipe for_split(Recipe recipe, const Dataset& data, Split split) {
  if (split == Split::kTrain) return recipe;
  if (split == Split::kUnlabelled) {
    leave_out_labels(recipe, data.images_of(split));
    return recipe;
  }
  recipe.use_steps({});
  recipe.sampling = {};
  recipe.synthetic = {};
  if (recipe.validation_patches == 0) recipe.validation_patches = std::ssize(data.images_of(split));
  return recipe;
}

void check_recipe_fits(const Recipe& recipe, const Targets& targets, const Dataset& data,
                       Split split) {
  check_extras(recipe, targets);
  check_values(data.images_of(split), recipe);
  if (recipe.class_count == 0) return;
  // Both, so that a bad validation class does not wait for the end of the first epoch.
  check_classes(data.train, recipe.class_count);
  check_classes(data.validation, recipe.class_count);
  if (split == Split::kTest) check_classes(data.test, recipe.class_count);
}

std::vector<std::string> warnings_about(const Recipe& recipe, const Dataset& data, Split split) {
  std::vector<std::string> warnings;
  if (split == Split::kUnlabelled) warnings = data.unlabelled->get(data).warnings;
  if (may_apply_anywhere<StainStep>(recipe) && !data.is_normalised_by_percentiles &&
      data.largest_value() > 1.05) {
    warnings.push_back(
        fmt::format("the stain step takes 1 for white and 0 for black, but the images reach {:g}, "
                    "so its colours "
                    "are wrong: set data.normalize: {{divide_by: 255}}, or to the value that is "
                    "white in your images",
                    data.largest_value()));
  }
  return warnings;
}

}  // namespace starfeed
