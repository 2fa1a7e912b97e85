#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "server/cli/commands.h"
#include "server/common/errors.h"
#include "server/devices/data_device.h"
#include "server/preview/contact_sheet.h"

namespace starfeed {
namespace {

// The recipe's steps of that name, made certain; or else the step as it is written.
std::vector<Step> steps_named(const std::string& text, const Recipe& recipe) {
  const ConfigNode written = parse_yaml(text, "", "", "--step");
  std::vector<Step> steps;
  for (const Step& step : recipe.augment) {
    if (written.is_word(step.name())) steps.push_back({step.kind});
    if (const auto* group = std::get_if<OneOfStep>(&step.kind)) {
      for (const Step& choice : group->steps) {
        if (written.is_word(choice.name())) steps.push_back({choice.kind});
      }
    }
  }
  if (steps.empty()) steps.push_back(read_step(written, recipe));
  return steps;
}

std::vector<Panel> choose_panels(const std::vector<std::string>& names, const Recipe& recipe) {
  std::vector<Panel> panels;
  for (const std::string& name : names) {
    const auto* found = std::find(std::begin(kPanelNames), std::end(kPanelNames), name);
    if (found == std::end(kPanelNames)) {
      throw ConfigError("--panels has \"{}\": use some of {}.", name, fmt::join(kPanelNames, ","));
    }
    panels.push_back(static_cast<Panel>(found - std::begin(kPanelNames)));
    if (panels.back() >= Panel::kProb && !recipe.has_target("stardist")) {
      throw ConfigError("--panels has {}, which is StarDist's: add stardist to targets.", name);
    }
    if (panels.back() == Panel::kClasses && recipe.class_count == 0) {
      throw ConfigError("--panels has classes, but the recipe has none: set n_classes.");
    }
  }
  if (!panels.empty()) return panels;
  panels = {Panel::kSource, Panel::kImage, Panel::kOutlines};
  if (!recipe.has_target("stardist")) return panels;
  panels.insert(panels.end(), {Panel::kProb, Panel::kPolygons});
  if (recipe.class_count > 0) panels.push_back(Panel::kClasses);
  return panels;
}

std::string title_of(const Recipe& recipe) {
  std::vector<std::string_view> steps;
  steps.reserve(recipe.augment.size());
  for (const Step& step : recipe.augment) steps.push_back(step.name());
  if (steps.empty()) steps.emplace_back("no augmentation");
  std::string shapes = format_shape(recipe.spatial(recipe.patch));
  if (recipe.has_target("stardist")) {
    shapes += fmt::format(", {} rays, grid {}", recipe.stardist.ray_count,
                          format_shape(recipe.spatial(recipe.stardist.grid)));
  }
  return fmt::format("{}: {}", shapes, fmt::join(steps, ", "));
}

}  // namespace

void preview(const PreviewOptions& options) {
  if (lower_case(options.output.extension().string()) != ".png") {
    throw ConfigError("-o {}: the picture is a PNG, so end its name in .png.",
                      options.output.string());
  }
  const Config config = load_config(options.config, options.assignments);
  const DataDevice device(config.device);
  ThreadPool pool(config.thread_count());
  const Dataset data = load_dataset(config, pool, logged_progress());
  for (const std::filesystem::path& file : data.files) {
    if (std::error_code error; std::filesystem::equivalent(file, options.output, error)) {
      throw ConfigError("-o {} is one of the data's files: name another.", options.output.string());
    }
  }
  Recipe recipe = stream_recipe(config, "", data.facts);
  recipe.batch_size = 1;
  recipe.dtype = Dtype::kFloat32;
  if (options.step) recipe.augment = steps_named(*options.step, recipe);

  const SheetOptions sheet{title_of(recipe), choose_panels(options.panels, recipe), options.start,
                           options.count.value_or(recipe.dimensions == 2 ? 6 : 2), options.size};
  const std::unique_ptr<Backend> backend = device.open(pool);
  Pipeline pipeline(data, *backend, recipe, Split::kTrain);
  for (const std::string& warning : pipeline.warnings()) spdlog::warn("{}", printable(warning));
  write_contact_sheet(pipeline, pool, sheet, options.output);
  fmt::print("wrote {}\n", printable(options.output.string()));
}

}  // namespace starfeed
