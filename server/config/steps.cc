#include "server/config/steps.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "server/common/text.h"
#include "server/config/recipe.h"
#include "server/config/schema.h"

namespace starfeed {
namespace {

constexpr size_t kMostSteps = 64;
constexpr double kLargest = 1e6;
constexpr std::string_view kAxisNames = "ZYX";

Range read_range(const Setting& value, double least, double most) {
  if (value.kind != Setting::Kind::kList) {
    const double fixed = value.number(least, most);
    return {fixed, fixed};
  }
  const auto ends = value.list(2, 2, "a number or a range [low, high]");
  const Range range{ends[0].number(least, most), ends[1].number(least, most)};
  if (range.low > range.high) {
    value.refuse(fmt::format("is reversed: write [{:g}, {:g}]", range.high, range.low));
  }
  return range;
}

template <class S>
Key<S> range_key(std::string_view name, Range S::*member, double least, double most) {
  return {name,
          [=](const Setting& value, S& step) { step.*member = read_range(value, least, most); },
          [=](const S& step) {
            const Range& range = step.*member;
            return range.low == range.high ? Json(range.low) : Json{range.low, range.high};
          }};
}

std::vector<int> read_axes(const Setting& value) {
  std::vector<int> axes;
  const std::string letters = lower_case(value.text());
  for (const int axis : {kZ, kY, kX}) {
    if (letters.find("zyx"[axis]) != std::string::npos) axes.push_back(axis);
  }
  if (axes.size() < 2 || axes.size() != letters.size()) value.refuse_value("YX, ZY, ZX or ZYX");
  return axes;
}

// Each step has a schema(), and may have a settle() for what depends on the rest of the recipe.

void settle(const Setting& /*at*/, const Recipe& /*recipe*/, auto& /*step*/) {}

Schema<FlipRot90Step> schema(const FlipRot90Step& /*step*/) {
  return {{{"axes", [](const Setting& value, FlipRot90Step& step) { step.axes = read_axes(value); },
            [](const FlipRot90Step& step) {
              std::string letters;
              for (const int axis : step.axes) letters += kAxisNames[axis];
              return Json(letters);
            }}},
          {}};
}

void settle(const Setting& at, const Recipe& recipe, FlipRot90Step& step) {
  const bool turns_z = step.axes.front() == kZ;
  if (turns_z && recipe.dimensions == 2) at.refuse("turns Z, but the patch is 2D: use axes: YX");
  // Measured extents differ in Y and X by chance, where the pixels are square.
  if (!turns_z && recipe.anisotropy_is_measured) return;
  constexpr double kTolerance = 1.25;
  for (const int a : step.axes) {
    for (const int b : step.axes) {
      if (recipe.anisotropy[a] <= kTolerance * recipe.anisotropy[b]) continue;
      at.refuse(fmt::format(
          "would swap {} and {}, whose anisotropy differs ({:.3g} and {:.3g}): list only axes of "
          "equal spacing in \"axes\"",
          kAxisNames[a], kAxisNames[b], recipe.anisotropy[a], recipe.anisotropy[b]));
    }
  }
}

Schema<IntensityStep> schema(const IntensityStep& /*step*/) {
  return {{range_key("scale", &IntensityStep::scale, -kLargest, kLargest),
           range_key("shift", &IntensityStep::shift, -kLargest, kLargest)},
          {"channels", "per_channel"}};
}

void settle(const Setting& at, const Recipe& /*recipe*/, IntensityStep& step) {
  // With neither it would do nothing, so it takes the ranges of StarDist's examples.
  if (at.find("scale") == nullptr && at.find("shift") == nullptr) step = {{0.6, 2}, {-0.2, 0.2}};
}

Schema<NoiseStep> schema(const NoiseStep& /*step*/) {
  return {{range_key("sigma", &NoiseStep::sigma, 0, kLargest)}, {"channels", "per_channel"}};
}

constexpr std::string_view kPlannedSteps[] = {
    "flip",    "rotate",       "scale",         "shear",  "translate",         "elastic",
    "gamma",   "contrast",     "poisson",       "blur",   "sharpen",           "psf",
    "defocus", "illumination", "cutout",        "invert", "depth_attenuation", "low_resolution",
    "clip",    "drop_planes",  "drop_channels", "stain",  "hue_saturation",    "one_of"};

using StepKind = decltype(Step::kind);

template <class... Kinds>
StepKind kind_named(const Setting& at, std::string_view name,
                    const std::variant<Kinds...>& /*all*/) {
  std::optional<StepKind> kind;
  ((Kinds::kName == name ? void(kind = Kinds{}) : void()), ...);
  if (!kind) refuse_name(at, "step", name, std::array{Kinds::kName...}, kPlannedSteps);
  return *kind;
}

Step read_step(const Setting& item, const Recipe& recipe) {
  const bool bare = item.kind == Setting::Kind::kScalar;
  if (!bare && (item.kind != Setting::Kind::kMap || item.children.size() != 1)) {
    item.refuse_value("one step with its parameters inside it, as in \"- noise: {sigma: 0.1}\"");
  }
  Setting parameters = bare ? item : item.children[0];
  if (bare) parameters.kind = Setting::Kind::kNull;

  Step step{kind_named(item, bare ? item.scalar : parameters.name, StepKind())};
  std::visit(
      [&](auto& kind) {
        const auto keys = schema(kind);
        std::vector<std::string_view> names = keys.names();
        names.emplace_back("p");
        check_keys(parameters, names, keys.planned);
        read_known_keys(keys, parameters, kind);
        settle(parameters, recipe, kind);
      },
      step.kind);
  if (const Setting* chance = parameters.find("p")) step.chance = chance->number(0, 1);
  return step;
}

bool is_geometric(const Step& step) {
  return std::visit([](const auto& kind) { return kind.kGeometric; }, step.kind);
}

}  // namespace

std::vector<Step> read_steps(const Setting& list, const Recipe& recipe) {
  std::vector<Step> steps;
  const std::string expected =
      fmt::format("a list of up to {} steps, each after a \"-\"", kMostSteps);
  for (const Setting& item : list.list(0, kMostSteps, expected)) {
    Step step = read_step(item, recipe);
    if (is_geometric(step) && !steps.empty() && !is_geometric(steps.back())) {
      item.refuse("is a geometric step after an intensity step: list all geometric steps first");
    }
    steps.push_back(std::move(step));
  }
  return steps;
}

Json write_steps(const std::vector<Step>& steps) {
  Json list = Json::array();
  for (const Step& step : steps) {
    std::visit(
        [&](const auto& kind) {
          Json parameters = write_keys(schema(kind), kind);
          parameters["p"] = step.chance;
          list.push_back({{std::string(kind.kName), parameters}});
        },
        step.kind);
  }
  return list;
}

}  // namespace starfeed
