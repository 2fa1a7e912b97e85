#include "server/config/steps/steps.h"

#include <fmt/core.h>

#include "server/config/schema.h"

namespace starfeed {
namespace {

// Each with its defaults.
template <class... Kinds>
std::span<const Step> every_step(const std::variant<Kinds...>& /*kind*/) {
  static const Step kSteps[] = {Step{Kinds{}}...};
  return kSteps;
}

Step step_named(const ConfigNode& at, std::string_view name) {
  std::vector<std::string_view> names;
  for (const Step& step : every_step(Step::Kind())) {
    if (names.emplace_back(step.name()) == name) return step;
  }
  refuse_name(at, "step", name, names);
}

void describe(Step& step, Parameters& p) {
  std::visit(
      [&]<class Kind>(Kind& kind) {
        if constexpr (requires { kind.channels; }) p.channels(kind.channels);
        if constexpr (requires { kind.per_channel; }) p.flag("per_channel", kind.per_channel);
        if constexpr (!std::is_same_v<Kind, OneOfStep>) kind.describe(p);
      },
      step.kind);
  p.chance("p", step.chance);
}

Json report_of(Step step, const StepContext& context) {
  Json report = Json::object();
  Parameters reporter(context, report);
  describe(step, reporter);
  if (const auto* group = std::get_if<OneOfStep>(&step.kind)) {
    report["steps"] = write_steps(group->steps, context);
  }
  return report;
}

std::span<const ConfigNode> list_of_steps(const ConfigNode& list, size_t fewest) {
  return list.list(fewest, kMaxSteps,
                   fmt::format("a list of {} to {} steps, each after a \"-\"", fewest, kMaxSteps));
}

std::string_view kind_of(const Step& step) {
  return step.is_geometric() ? "a geometric step" : "an object step";
}

std::vector<Step> read_choices(const ConfigNode& list, const StepContext& context) {
  std::vector<Step> steps;
  for (const ConfigNode& item : list_of_steps(list, 1)) {
    const Step& step = steps.emplace_back(read_step(item, context));
    if (!step.is_intensity()) {
      item.refuse(fmt::format(
          "is {}, but one_of picks among intensity steps: list it before them, with its own p",
          kind_of(step)));
    }
    if (std::holds_alternative<OneOfStep>(step.kind)) {
      item.refuse("is a one_of inside another: list its steps in the outer one");
    }
  }
  return steps;
}

}  // namespace

std::string_view Step::name() const {
  return std::visit([](const auto& step) { return step.kName; }, kind);
}

bool Step::is_geometric() const {
  return std::visit([]<class Held>(const Held&) { return std::is_base_of_v<GeometricKind, Held>; },
                    kind);
}

bool Step::changes_objects() const {
  return std::visit([]<class Held>(const Held&) { return std::is_base_of_v<ObjectKind, Held>; },
                    kind);
}

Step read_step(const ConfigNode& item, const StepContext& context) {
  const bool bare = item.kind == ConfigNode::Kind::kScalar;
  if (!bare && (item.kind != ConfigNode::Kind::kMap || item.children.size() != 1)) {
    item.refuse_value("one step with its parameters inside it, as in \"- noise: {sigma: 0.1}\"");
  }
  ConfigNode map = bare ? item : item.children[0];
  Step step = step_named(item, bare ? item.scalar : map.name);
  if (bare) {
    map.kind = ConfigNode::Kind::kNull;
    map.path += (map.path.empty() ? "" : ".") + item.scalar;
  }
  auto* group = std::get_if<OneOfStep>(&step.kind);
  if (group != nullptr && map.kind == ConfigNode::Kind::kList) {
    group->steps = read_choices(map, context);
    return step;
  }

  const Json defaults = report_of(step, context);
  std::vector<std::string_view> names;
  for (auto entry = defaults.begin(); entry != defaults.end(); ++entry)
    names.emplace_back(entry.key());
  check_keys(map, names);
  Parameters reader(context, map);
  describe(step, reader);
  if (group != nullptr) {
    require_key(map, "steps", "[blur, sharpen]");
    group->steps = read_choices(*map.find("steps"), context);
  }
  return step;
}

std::vector<Step> read_steps(const ConfigNode& list, const StepContext& context) {
  std::vector<Step> steps;
  for (const ConfigNode& item : list_of_steps(list, 0)) {
    Step step = read_step(item, context);
    if (!step.is_intensity() && !steps.empty() && steps.back().is_intensity()) {
      item.refuse(fmt::format("is {} after an intensity step: list all {} steps first",
                              kind_of(step), step.is_geometric() ? "geometric" : "object"));
    }
    steps.push_back(std::move(step));
  }
  return steps;
}

Json write_steps(const std::vector<Step>& steps, const StepContext& context) {
  Json list = Json::array();
  for (const Step& step : steps) {
    Json applying = Json::object();
    const Json report = report_of(step, context);
    for (const auto& entry : report.items()) {
      if (!entry.value().is_null()) applying[entry.key()] = entry.value();
    }
    list.push_back({{std::string(step.name()), applying}});
  }
  return list;
}

Json steps_json_schema() {
  StepContext volumes;  // In which every parameter applies.
  volumes.dimensions = 3;
  std::vector<std::string_view> names;
  Json by_name;
  for (Step step : every_step(Step::Kind())) {
    Json parameters = Json::object();
    Parameters describer(volumes, parameters, Parameters::Report::kShapes);
    describe(step, describer);
    Json& shape = by_name[std::string(names.emplace_back(step.name()))] =
        json_schemas::map(parameters);
    if (!std::holds_alternative<OneOfStep>(step.kind)) continue;
    const Json item{{"$ref", "#/properties/augment/items"}};
    shape["properties"]["steps"] = json_schemas::list(item, 0, kMaxSteps);
    shape = json_schemas::either({shape, json_schemas::list(item, 1, kMaxSteps)});
  }
  Json one_step = json_schemas::map(by_name);
  one_step["maxProperties"] = 1;
  return json_schemas::list(json_schemas::either({Words{names}.json_schema(), one_step}), 0,
                            kMaxSteps);
}

std::vector<Step> possible_steps(const std::vector<Step>& steps) {
  std::vector<Step> all;
  for (const Step& step : steps) {
    if (step.chance == 0) continue;
    if (const auto* group = std::get_if<OneOfStep>(&step.kind)) {
      for (Step& choice : possible_steps(group->steps)) all.push_back(std::move(choice));
    } else {
      all.push_back({step.kind});
    }
  }
  return all;
}

}  // namespace starfeed
