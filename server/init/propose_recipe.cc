#include "server/init/propose_recipe.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "server/config/presets.h"
#include "server/config/targets/targets.h"
#include "server/init/propose_synthetic.h"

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

// 0 where the classes' names set the count.
int highest_class(const Dataset& data) {
  int highest = 0;
  for (const auto* split : data.splits()) {
    for (const SourceImage& image : *split) {
      for (const int32_t number : image.classes.by_code) highest = std::max({highest, number, 1});
    }
  }
  return data.facts.class_names.empty() ? highest : 0;
}

// Returns whether the objects suit the targets.
bool propose_target_keys(const Dataset& data, const DataStatistics& statistics, Recipe recipe,
                         Draft& draft) {
  const TrainingObjects objects{statistics.extents_at(0.5),
                                sample_shapes(data.train, recipe.dimensions)};
  bool suits = true;
  for (const TargetKind& kind : target_kinds()) {
    if (kind.propose == nullptr || !recipe.has_target(kind.name)) continue;
    const Advice advice = kind.propose(objects, recipe);
    for (const auto& [line, comment] : advice.settings)
      draft.propose({line.substr(0, line.find(':')), line.substr(line.find(':') + 2), comment});
    for (const std::string& warning : advice.warnings) spdlog::warn("{}", warning);
    suits = suits && advice.warnings.empty();
  }
  return suits;
}

void propose_steps(const DataFacts& facts, const Recipe& recipe, Draft& draft) {
  if (draft.is_stated("augment")) return;
  const ImageKind kind = facts.kind_of(0);
  Setting steps{"augment", "", "`starfeed preview` shows their effect",
                fmt::format("\n# The {} preset, as {}.\n", name_of(kind), reason_for(kind))};
  for (const std::string& step : preset_steps(kind, recipe)) steps.after += "  - " + step + "\n";
  draft.propose(std::move(steps));
  for (int i = 1; i < std::ssize(draft.sources); ++i) {
    if (preset_steps(facts.kind_of(i), recipe) != preset_steps(kind, recipe))
      draft.propose_for(
          i, {"augment", std::string(name_of(facts.kind_of(i))), "in place of the steps below"});
  }
}

}  // namespace

void propose_recipe(const Dataset& data, const DataStatistics& statistics, Draft& draft) {
  const bool is_flat = data.facts.dimensions == 2;
  draft.propose({"batch_size", is_flat ? "4" : "2", "raise it as far as the GPU's memory allows"});
  draft.propose(
      {"patch_size", is_flat ? "[256, 256]" : "[128, 128, 128]"});  // Until the grid is known.
  if (!is_flat) {
    draft.propose({"anisotropy",
                   fmt::format("[{:g}]", fmt::join(choose_anisotropy(data.facts), ", ")),
                   data.facts.stated_anisotropy ? "from the files' voxel size"
                                                : "from the objects' extents"});
  }
  const bool suits_targets = propose_target_keys(data, statistics, draft.recipe(data.facts), draft);
  if (const int highest = highest_class(data); highest > 0)
    draft.propose({"n_classes", std::to_string(highest), "the highest class"});

  Recipe recipe = draft.recipe(data.facts);
  choose_patch(statistics, recipe);
  const auto shape = [&](const Vec3& all) { return format_shape(recipe.spatial(all)); };
  draft.propose(
      {"patch_size", fmt::format("[{}]", fmt::join(recipe.spatial(recipe.patch), ", ")),
       fmt::format("the images are {} and up; 95 % of the objects fit in {}",
                   shape(statistics.smallest_image), shape(statistics.extents_at(0.95)))});
  propose_steps(data.facts, recipe, draft);
  if (suits_targets) propose_synthetic(data, statistics, draft);
  draft.recipe(data.facts);  // So that no config is written that would be refused.
}

}  // namespace starfeed
