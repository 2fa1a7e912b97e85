#include "server/config/augment_keys.h"

#include <fmt/format.h>

#include <numeric>

#include "server/config/data_config.h"
#include "server/config/presets.h"

namespace starfeed {
namespace {

using S = const ConfigNode&;

constexpr size_t kMostViews = 16;

Json augment_json_schema() {
  Json shape = steps_json_schema();
  shape["type"] = Json::array({"array", "string", "null"});
  shape["pattern"] = fmt::format("^({})$", fmt::join(kPresetNames, "|"));
  return shape;
}

std::vector<Step> steps_for_source(S value, size_t source, const Recipe& recipe) {
  Recipe alone;
  static_cast<StepContext&>(alone) = recipe;
  alone.facts.kind = recipe.facts.sources[source].kind;
  read_augment(value, alone);
  return alone.augment;
}

void read_source_augment(S value, Recipe& recipe) {
  const size_t count = recipe.facts.sources.size();
  for (S item : value.list(count, count, fmt::format("a list of {}, one for each source", count))) {
    auto& steps = recipe.source_augment.emplace_back();
    if (item.kind != ConfigNode::Kind::kNull)
      steps = steps_for_source(item, recipe.source_augment.size() - 1, recipe);
  }
}

Json write_source_augment(const Recipe& recipe) {
  Json lists;
  for (const auto& steps : recipe.source_augment)
    lists.push_back(steps ? write_steps(*steps, recipe) : Json());
  return lists;
}

void read_chosen_layers(S value, Recipe& recipe) {
  std::vector<std::string_view> names;
  names.reserve(recipe.facts.layers.size());
  for (const LayerFacts& layer : recipe.facts.layers) names.emplace_back(layer.name);
  for (S item : value.list(0, names.size(), "a list of some names in data.layers, or [] for none"))
    recipe.layers.push_back(item.choice(names));
}

Json write_layers(const Recipe& recipe) {
  Json names = recipe.facts.layers.empty() ? Json() : Json::array();
  for (const size_t layer : recipe.layers) names.push_back(recipe.facts.layers[layer].name);
  return names;
}

void read_views(S map, Recipe& recipe) {
  if (map.kind != ConfigNode::Kind::kMap || map.children.size() > kMostViews)
    map.refuse_value("up to 16 names with their steps, as in {strong: [gamma, noise, cutout]}");
  for (S entry : map.children) {
    check_array_name(entry);
    const std::vector<Step> steps = read_steps(entry, recipe);
    if (!steps.empty() && !steps[0].is_intensity()) {
      entry.children[0].refuse(
          "is no intensity step, but a view shows the same patch as the image: move it to augment");
    }
    recipe.views.push_back({entry.name, steps});
  }
  std::ranges::sort(recipe.views, {}, &View::name);
}

Json write_views(const Recipe& recipe) {
  Json views;
  for (const View& view : recipe.views) views[view.name] = write_steps(view.steps, recipe);
  return views;
}

}  // namespace

Schema<Recipe> augment_keys() {
  const Json steps{{"$ref", "#/properties/augment"}};
  return {
      {{"augment",
        "A list of steps, the intensity steps last; or a preset: `fluorescence`, `histology`, "
        "`phase_contrast`, or `auto` to pick one by each source's images",
        augment_json_schema(), read_augment,
        [](const Recipe& r) { return write_steps(r.augment, r); }},
       {"source_augment",
        "For each source, what replaces `augment`, or `null`. By default it is the sources' own "
        "`augment`, unless a stream sets `augment`.",
        Json{{"type", "array"}, {"items", steps}}, read_source_augment, write_source_augment},
       {"layers", "The names of the `data.layers` that batches have; by default all",
        Json{{"type", "array"}, {"items", json_schemas::text()}}, read_chosen_layers, write_layers},
       {"views",
        "Names with lists of intensity steps. Each adds the same patch under those steps, in "
        "place of the recipe's.",
        Json{{"type", "object"}, {"additionalProperties", steps}}, read_views, write_views}}};
}

void take_defaults_from_data(S map, Recipe& recipe) {
  if (map.find("layers") == nullptr) {
    recipe.layers.resize(recipe.facts.layers.size());
    std::iota(recipe.layers.begin(), recipe.layers.end(), 0);
  }
  const std::vector<SourceFacts>& sources = recipe.facts.sources;
  for (size_t i = 0; map.find("source_augment") == nullptr && i < sources.size(); ++i) {
    const bool needs_other_preset = recipe.preset_is_chosen && sources[i].kind != recipe.facts.kind;
    if (!sources[i].augment && !needs_other_preset) continue;
    recipe.source_augment.resize(sources.size());
    recipe.source_augment[i] = steps_for_source(
        sources[i].augment ? *sources[i].augment : *map.find("augment"), i, recipe);
  }
}

}  // namespace starfeed
