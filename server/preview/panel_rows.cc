#include "server/preview/panel_rows.h"

#include <fmt/format.h>

#include "server/common/errors.h"
#include "server/config/targets/targets.h"

namespace starfeed {
namespace {

std::vector<PanelRow> rows_of(const Targets& targets) {
  std::vector<PanelRow> rows{
      {"source", &Painter::source}, {"image", &Painter::image}, {"outlines", &Painter::outlines}};
  for (const auto& target : targets) {
    for (const Panel& panel : target->panels()) {
      if (std::ranges::count(rows, panel.name, &PanelRow::name) > 0) continue;
      rows.push_back({std::string(panel.name),
                      [panel](const Painter& painter) { return painter.panel(panel); }});
    }
  }
  // Their key is below the last row.
  std::ranges::stable_partition(rows,
                                [](const PanelRow& row) { return row.name != Panel::kClasses; });
  return rows;
}

[[noreturn]] void refuse_panel(const std::string& name, Recipe recipe) {
  const auto refuse = [&](const std::string& remedy) {
    throw ConfigError("--panels has {}, which the recipe does not make: {}.", name, remedy);
  };
  if (name == Panel::kClasses && recipe.class_count == 0) refuse("set n_classes");
  recipe.class_count = std::max(recipe.class_count, 1);
  std::vector<std::string> known;
  for (const TargetKind& kind : target_kinds()) {
    recipe.targets.emplace(kind.name);
    known.clear();
    for (const PanelRow& row : rows_of(make_targets(recipe))) known.push_back(row.name);
    if (std::ranges::count(known, name) > 0) refuse(fmt::format("add {} to targets", kind.name));
  }
  throw ConfigError("--panels has \"{}\": use some of {}.", name, fmt::join(known, ","));
}

}  // namespace

std::vector<PanelRow> choose_rows(std::span<const std::string> names, const Pipeline& pipeline) {
  std::vector<PanelRow> all = rows_of(pipeline.targets());
  if (names.empty()) return all;
  std::vector<PanelRow> rows;
  for (const std::string& name : names) {
    const auto row = std::ranges::find(all, name, &PanelRow::name);
    if (row == all.end()) refuse_panel(name, pipeline.recipe());
    rows.push_back(*row);
  }
  return rows;
}

}  // namespace starfeed
