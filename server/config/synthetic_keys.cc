#include "server/config/synthetic_keys.h"

#include <fmt/format.h>

#include <cmath>

#include "kernels/base/half.h"

namespace starfeed {
namespace {

constexpr Number kShare{0, 1};
constexpr Integer kChannels{1, 64};
constexpr Words kLooks{kLookNames};

Key<Recipe> trait_range(std::string_view name, std::string_view meaning, const Range& limits,
                        std::optional<Range> CellTraits::*member) {
  const Number number{limits.low, limits.high};
  const Json shape = number.json_schema();
  return {name, meaning, json_schemas::either({shape, json_schemas::list(shape, 2, 2)}),
          [=](const ConfigNode& value, Recipe& recipe) {
            if (value.kind == ConfigNode::Kind::kMap) value.refuse_value(kRangeForms);
            recipe.synthetic.*member = read_range(value, {number.least, number.most});
          },
          [=](const Recipe& recipe) {
            const std::optional<Range>& range = recipe.synthetic.*member;
            return range ? Json{range->low, range->high} : Json();
          }};
}

Key<Recipe> trait_by_channel(std::string_view name, std::string_view meaning, const Number& number,
                             std::vector<double> CellTraits::*member) {
  return {name, meaning, json_schemas::list(number.json_schema(), 1, 1 << 16),
          [=](const ConfigNode& value, Recipe& recipe) {
            const std::optional<int>& channels = recipe.facts.channels;
            std::vector<double>& values = recipe.synthetic.*member;
            values.clear();
            const std::string expected =
                fmt::format("a list with a number for each channel{}",
                            channels ? fmt::format(" ({})", *channels) : "");
            for (const ConfigNode& item :
                 value.list(channels.value_or(1), channels.value_or(1 << 16), expected))
              values.push_back(number.read(item));
          },
          [=](const Recipe& recipe) {
            const std::vector<double>& values = recipe.synthetic.*member;
            return values.empty() ? Json() : Json(values);
          }};
}

void read_channel_count(const ConfigNode& value, Recipe& recipe) {
  if (recipe.facts.has_files)
    value.refuse("is only for a config without data, whose channels count otherwise: remove it");
  const auto count = static_cast<int>(kChannels.read(value));
  // The dimensions are known once a daemon has started.
  if (recipe.facts.dimensions && count != recipe.facts.channels)
    value.refuse("cannot differ from the daemon's: set it in the config");
  recipe.facts.channels = count;
}

void read_looks(const ConfigNode& value, Recipe& recipe) {
  recipe.synthetic.looks.clear();
  for (const ConfigNode& item : value.list(1, 100, "a list of looks, such as [fluorescence]"))
    recipe.synthetic.looks.push_back(static_cast<Look>(kLooks.read(item)));
}

Json write_looks(const Recipe& recipe) {
  Json names;
  for (const Look look : recipe.synthetic.looks) names.push_back(kLooks.write(look));
  return names;
}

const Schema<Recipe>& synthetic_schema() {
  using R = const Recipe&;
  constexpr Number kValue{-kLargestValue, kLargestValue};
  static const Schema<Recipe> kSchema{
      {{"share", "The share of the training samples that are generated. Without `data`, it is 1.",
        kShare.json_schema(),
        [](const ConfigNode& value, Recipe& r) { r.synthetic.share = kShare.read(value); },
        [](R r) { return Json(r.synthetic.share); }},
       {"channels", "The number of channels, if there is no `data`",
        json_schemas::with_default(kChannels.json_schema(), 1), read_channel_count,
        [](R r) { return r.facts.has_files ? Json() : Json(*r.facts.channels); }},
       {"looks",
        "Any of `fluorescence`, `histology`, `phase_contrast`, `bright_field` and `membranes`. One "
        "that is listed twice comes twice as often.",
        json_schemas::list(kLooks.json_schema(), 1, 100), read_looks, write_looks},
       trait_range("diameter",
                   "The width of an image's typical object in pixels, as if it were round",
                   kDiameters, &CellTraits::diameter),
       trait_range("elongation", "A typical object's length over its width", kElongations,
                   &CellTraits::elongation),
       trait_range("cover", "The share of the pixels that objects fill", kCovers,
                   &CellTraits::cover),
       trait_range("contrast",
                   "How many times as strong objects are as the background's structures",
                   kContrasts, &CellTraits::contrast),
       trait_range("noise",
                   "The noise's standard deviation, as a share of the way from `black` to `white`",
                   kNoises, &CellTraits::noise),
       trait_by_channel("colour", "How strongly the objects show in each channel", {0, 1},
                        &CellTraits::colour),
       trait_by_channel("black", "Each channel's darkest values; by default 0", kValue,
                        &CellTraits::black),
       trait_by_channel("white", "Each channel's brightest values; by default 1", kValue,
                        &CellTraits::white)}};
  return kSchema;
}

void read_synthetic(const ConfigNode& value, Recipe& recipe) {
  recipe.synthetic = {recipe.facts.cells, 1};
  if (!recipe.facts.has_files) recipe.facts.channels = recipe.facts.channels.value_or(1);
  if (value.kind == ConfigNode::Kind::kScalar) {
    recipe.synthetic.share = kShare.read(value);
    return;
  }
  read_keys(synthetic_schema(), value, recipe);
  if (recipe.facts.has_files) require_key(value, "share", "0.5");
}

}  // namespace

Key<Recipe> synthetic_key() {
  return {"synthetic",
          "The share of the training samples that are generated cells; or a map of `share` and "
          "what the cells are like",
          json_schemas::either({kShare.json_schema(), synthetic_schema().json_schema()}),
          read_synthetic, [](const Recipe& recipe) {
            // Only a recipe with the key has looks. Its 0 must win over a config's share again.
            if (recipe.synthetic.share == 0)
              return recipe.synthetic.looks.empty() ? Json() : Json(0);
            return write_keys(synthetic_schema(), recipe);
          }};
}

void check_synthetic(const ConfigNode& settings, const Recipe& recipe) {
  const Synthetic& cells = recipe.synthetic;
  const ConfigNode* given = settings.find("synthetic");
  if (!recipe.facts.has_files && cells.share < 1) {
    if (given == nullptr) require_key(settings, "synthetic", "1");
    given->refuse("must have a share of 1, as the config has no data: raise it, or add data");
  }
  if (cells.share == 0) return;
  // A plan holds every object.
  constexpr double kMostObjects = 1 << 19;
  const Vector spacing = recipe.spacing();
  const double room =
      static_cast<double>(volume(recipe.patch)) * spacing[kZ] * spacing[kY] * spacing[kX];
  const double least = std::pow(room / kMostObjects, 1.0 / recipe.dimensions);
  if (least > (cells.diameter ? cells.diameter->low : kLeastUsualDiameter)) {
    given->refuse(
        fmt::format("would put too many cells into one patch: use a smaller patch_size, or a "
                    "diameter from {:g}",
                    std::ceil(least)));
  }
  const auto is_too_large = [](double value) { return std::abs(value) > kLargestHalf / 16; };
  if (recipe.dtype == Dtype::kFloat16 && (std::ranges::any_of(cells.black, is_too_large) ||
                                          std::ranges::any_of(cells.white, is_too_large)))
    given->refuse("has values that may pass the end of float16: use float32, or data.normalize");
}

}  // namespace starfeed
