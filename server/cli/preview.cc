#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "server/cli/commands.h"
#include "server/cli/recorded_run.h"
#include "server/common/errors.h"
#include "server/dataset/load_dataset.h"
#include "server/devices/data_device.h"
#include "server/pipeline/fingerprint.h"
#include "server/preview/contact_sheet.h"

namespace starfeed {
namespace {

// The recipe's steps of that name, made certain; or else the step as it is written.
std::vector<Step> steps_named(const std::string& text, const Recipe& recipe) {
  const ConfigNode written = parse_yaml(text, "", "", "--step");
  std::vector<Step> steps;
  // Of the first list that has it.
  for (const std::vector<Step>& list : recipe.step_lists()) {
    for (const Step& step : steps.empty() ? list : std::vector<Step>()) {
      if (written.is_word(step.name())) steps.push_back({step.kind});
      if (const auto* group = std::get_if<OneOfStep>(&step.kind)) {
        for (const Step& choice : group->steps) {
          if (written.is_word(choice.name())) steps.push_back({choice.kind});
        }
      }
    }
  }
  if (steps.empty()) steps.push_back(read_step(written, recipe));
  return steps;
}

void refuse_to_overwrite(const std::filesystem::path& output,
                         std::span<const std::filesystem::path> files) {
  if (std::error_code error; !std::filesystem::exists(output, error)) return;
  for (const std::filesystem::path& file : files) {
    if (std::error_code error; std::filesystem::equivalent(file, output, error))
      throw ConfigError("-o {} is one of the data's files: name another.", output.string());
  }
}

std::string title_of(const Pipeline& pipeline) {
  const Recipe& recipe = pipeline.recipe();
  std::vector<std::string_view> steps;
  steps.reserve(recipe.augment.size());
  for (const Step& step : recipe.augment) steps.push_back(step.name());
  if (!recipe.source_augment.empty()) steps.emplace_back("or a source's own steps");
  if (steps.empty()) steps.emplace_back("no augmentation");
  std::string shapes = format_shape(recipe.spatial(recipe.patch));
  for (const auto& target : pipeline.targets()) shapes += ", " + target->description();
  if (const Vec3 grid = coarsest_grid(pipeline.targets()); volume(grid) > 1)
    shapes += ", grid " + format_shape(recipe.spatial(grid));
  return fmt::format("{}: {}", shapes, fmt::join(steps, ", "));
}

std::optional<Split> split_of(const PreviewOptions& options) {
  if (!options.split) return std::nullopt;
  if (options.split == name_of(Split::kUnlabelled)) return Split::kUnlabelled;
  return *std::ranges::find_if(kSplits,
                               [&](Split split) { return name_of(split) == options.split; });
}

// By its name or its image's path, or else by its name without the ending.
const LoadedPair& pair_named(const std::string& name, std::optional<Split> split,
                             std::span<const LoadedPair> pairs) {
  std::array<std::vector<const LoadedPair*>, 2> found;
  std::vector<std::string_view> names;
  for (const LoadedPair& pair : pairs) {
    if (split && pair.split != *split) continue;
    const FilePair& files = pair.files;
    names.push_back(files.name);
    if (std::error_code error; printable(files.name) == printable(name) ||
                               std::filesystem::equivalent(files.image, name, error)) {
      found[0].push_back(&pair);
    } else if (files.image.stem() == name || files.image.filename() == name) {
      found[1].push_back(&pair);
    }
  }
  const std::vector<const LoadedPair*>& best = found[found[0].empty() ? 1 : 0];
  if (best.empty()) {
    const std::optional<std::string_view> meant = likely_meant(name, names);
    throw ConfigError("--image {} is not among the {}images: {}", name,
                      split ? fmt::format("{} ", name_of(*split)) : "",
                      meant ? fmt::format("did you mean {}?", *meant)
                            : "`starfeed check --json` lists their names.");
  }
  if (best.size() > 1) {
    throw ConfigError("--image {} could be {} or {}: give its path.", name,
                      best[0]->files.image.string(), best[1]->files.image.string());
  }
  return *best[0];
}

void preview_pair(const PreviewOptions& options, const std::string& name, const Config& config) {
  if (!config.has_files) throw ConfigError("--image needs a config with data: remove it.");
  ThreadPool pool(config.thread_count());
  // Another file's fault is no reason not to look at this one.
  Problems problems(Problems::Mode::kCollect);
  const std::vector<LoadedPair> pairs = load_files({config, pool, problems}).pairs;
  const auto refuse_for = [&](const std::string& file) {
    for (const Error& error : problems.found()) {
      if (std::string_view(error.what()).find(file) != std::string_view::npos)
        throw DataError("{}", error.what());
    }
  };
  if (pairs.empty()) refuse_for("");
  std::optional<Split> split = split_of(options);
  if (split == Split::kUnlabelled)
    throw ConfigError("--image shows a labelled image: remove --split.");
  // Each training pair then has a part that validates.
  const auto is_cut = [](const SourceConfig& source) { return source.hold_out.region > 0; };
  if (split == Split::kValidation && std::ranges::any_of(config.data.sources, is_cut))
    split.reset();
  const LoadedPair& pair = pair_named(name, split, pairs);
  for (const LoadedPair& each : pairs) refuse_to_overwrite(options.output, each.files.all());
  if (pair.frames.empty()) {
    for (const auto& file : {pair.files.image, pair.files.mask, {}}) refuse_for(file);
  }
  if (options.start >= pair.frames.size()) {
    throw ConfigError("--start is {}, but {} has {}: lower it.", options.start, name,
                      count_of(std::ssize(pair.frames), "frame"));
  }
  const auto frames = std::span(pair.frames).subspan(options.start);
  const size_t count = options.count.value_or(config.dimensions == 2 ? 6 : 2);
  write_frames(frames.first(std::min(count, frames.size())),
               fmt::format("{} ({})", printable(pair.files.name), name_of(pair.split)),
               options.size.value_or(768), options.output);
}

void warn_of_differences(const RecordedRun& run, const Dataset& data, uint64_t batch) {
  if (data_fingerprint(data) != run.data_fingerprint)
    spdlog::warn("the data has changed since the run, so this is not quite what it saw");
  if (run.had_augmenter) spdlog::warn("the run had an augmenter in Python, which is not shown");
  if (batch >= run.steps_done)
    spdlog::warn("the run has done only {} steps, so it has not seen this one", run.steps_done);
}

void preview_samples(const PreviewOptions& options, const Config& config, const RecordedRun* run) {
  const DataDevice device(config.device);
  ThreadPool pool(config.thread_count());
  const Dataset data = load_dataset(config, pool);
  refuse_to_overwrite(options.output, data.files);
  const Split split = split_of(options).value_or(Split::kTrain);
  Recipe recipe = stream_recipe(config, run != nullptr ? run->recipe : "", data.facts);
  SheetOptions sheet{"", options.panels, options.start,
                     options.count.value_or(recipe.dimensions == 2 ? 6 : 2),
                     options.size.value_or(256)};
  if (options.batch) {
    warn_of_differences(*run, data, *options.batch);
    sheet.title = fmt::format("step {}, ", *options.batch);
    sheet.first_sample = (run->first_batch + *options.batch) * recipe.batch_size;
    sheet.samples = std::min(options.count.value_or(32), recipe.batch_size);
  }
  recipe.batch_size = 1;
  recipe.dtype = Dtype::kFloat32;
  if (options.step && is_held_out(split))
    throw ConfigError("--step is for training, as that split is not augmented: remove --split.");
  if (options.step) recipe.use_steps(steps_named(*options.step, recipe));

  const std::unique_ptr<Backend> backend = device.open(pool);
  Pipeline pipeline(data, *backend, recipe, split);
  sheet.title += title_of(pipeline);
  for (const std::string& warning : pipeline.warnings()) spdlog::warn("{}", printable(warning));
  if (const std::optional<uint64_t> count = pipeline.batch_count()) {
    if (sheet.first_sample >= *count) {
      throw ConfigError("--start is {}, but that split has only {} patches: lower it.",
                        sheet.first_sample, *count);
    }
    sheet.samples =
        static_cast<int>(std::min<uint64_t>(sheet.samples, *count - sheet.first_sample));
  }
  write_contact_sheet(pipeline, pool, sheet, options.output);
}

}  // namespace

void preview(const PreviewOptions& options) {
  if (lower_case(options.output.extension().string()) != ".png") {
    throw ConfigError("-o {}: the picture is a PNG, so end its name in .png.",
                      options.output.string());
  }
  std::optional<RecordedRun> run;
  if (options.model) run.emplace(*options.model, options.assignments);
  const Config config = run ? run->config : load_config(options.config, options.assignments);
  if (options.image) {
    preview_pair(options, *options.image, config);
  } else {
    preview_samples(options, config, run ? &*run : nullptr);
  }
  fmt::print("wrote {}\n", printable(options.output.string()));
}

}  // namespace starfeed
