#include "server/synthetic/generated_sample.h"

#include <numeric>

#include "server/synthetic/looks.h"
#include "server/synthetic/optics_ops.h"
#include "server/synthetic/population.h"

namespace starfeed {
namespace {

Look sample_look(const Recipe& recipe, SceneRandom& random) {
  using enum Look;
  std::span<const Look> looks = recipe.synthetic.looks;
  // Roughly as often as they are in use.
  static constexpr Look kImages[] = {kFluorescence,  kFluorescence, kFluorescence,  kHistology,
                                     kHistology,     kHistology,    kPhaseContrast, kPhaseContrast,
                                     kPhaseContrast, kBrightField,  kMembranes};
  // Most volumes show nuclei, and a small 3D network misses those if it also learns membranes.
  if (looks.empty()) looks = std::span(kImages).first(random.is_flat() ? std::size(kImages) : 1);
  return looks[random.below(looks.size())];
}

Setting sample_setting(const Recipe& recipe, SceneRandom& random) {
  constexpr double kEmptyShare = 0.03;
  const CellTraits& given = recipe.synthetic;
  const Look look = sample_look(recipe, random);
  const UsualTraits usual = usual_traits(look, random.is_flat());
  return {
      .recipe = recipe,
      .look = look,
      .radius = random.spread(given.diameter.value_or(usual.diameter)) / 2,
      .elongation = random.spread(given.elongation.value_or(usual.elongation)),
      .cover = random.chance(kEmptyShare) ? 0 : random.spread(given.cover.value_or(usual.cover)),
      .contrast = random.spread(given.contrast.value_or(usual.contrast)),
      .noise = random.spread(given.noise.value_or(usual.noise))};
}

std::shared_ptr<const SourceImage> source_of(const Setting& setting, int32_t objects) {
  auto source = std::make_shared<SourceImage>();
  source->name = kLookNames[static_cast<size_t>(setting.look)];
  source->is_generated = true;
  source->diameter = 2 * setting.radius;
  source->pixels.normalization.resize(setting.channels());
  source->mask.shape = setting.recipe.patch;
  source->mask.ids.resize(objects + 1);
  std::iota(source->mask.ids.begin(), source->mask.ids.end(), 0);
  source->classes.by_code.assign(objects + 1, kNoClass);
  return source;
}

}  // namespace

GeneratedSample generate_sample(const Recipe& recipe, Split split, uint64_t number) {
  SceneRandom random(Random(recipe.seed, split, number, Random::kScene), recipe.dimensions == 2);
  const Setting setting = sample_setting(recipe, random);
  const auto scene = std::make_shared<Scene>();
  const Style style = sample_style(setting, random, *scene);
  const int32_t objects = populate(setting, style, random, *scene);
  scene->list_bands(recipe.patch);
  const std::shared_ptr<const SourceImage> source = source_of(setting, objects);
  SamplePlan plan{source->view(), {}, optics_ops(setting, style, random), scene};
  plan.source.owner = source;
  return {source, std::move(plan)};
}

}  // namespace starfeed
