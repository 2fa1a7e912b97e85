#include "server/init/propose_config.h"

#include <spdlog/spdlog.h>

#include "server/config/presets.h"
#include "server/dataset/load_dataset.h"
#include "server/init/dimensions.h"
#include "server/init/layout.h"
#include "server/init/propose_recipe.h"
#include "server/init/propose_synthetic.h"
#include "server/pairing/data_files.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    const bool control = static_cast<unsigned char>(letter) < 32 || letter == 127;
    if (letter == '"' || letter == '\\') result += '\\';
    result += control ? fmt::format("\\x{:02x}", letter) : std::string(1, letter);
  }
  return result + '"';
}

// The config's text, put together as the data becomes known.
class Draft {
 public:
  Draft(const InitOptions& options, FolderLayout layout)
      : options_(options),
        home_(fs::weakly_canonical(fs::absolute(options.output)).parent_path()),
        layout_(std::move(layout)) {}

  void add_data_key(const std::string& line) { data_keys_ += "  " + line + "\n"; }

  bool has_data_key(const std::string& key) const {
    return ("\n" + data_keys_).find("\n  " + key + ":") != std::string::npos;
  }

  std::string data_section() const {
    std::string text = "data:\n" + part(layout_.train, "  ");
    if (layout_.validation) text += "  validation:\n" + part(*layout_.validation, "    ");
    return text + data_keys_;
  }

  Config config(int dimensions) const {
    ConfigNode settings = parse_yaml(
        data_section() + (dimensions == 2 ? "patch_size: [1, 1]" : "patch_size: [1, 1, 1]"), "",
        home_);
    apply_assignments(options_.assignments, settings);
    return read_config(std::move(settings));
  }

 private:
  std::string path(const std::string& glob) const {
    const std::string pattern = as_config_pattern(glob);
    const fs::path folder = fs::weakly_canonical(fs::absolute(options_.folder));
    const fs::path relative = folder.lexically_relative(home_);
    std::string start = options_.output == "-" || *relative.begin() == ".." ? folder : relative;
    if (pattern == glob && glob.find_first_of("*[") != std::string::npos)
      start = escaped_for_glob(start);
    const std::string text = pattern == "." ? start
                             : start == "." ? pattern
                                            : start + "/" + pattern;
    return in_quotes(text.starts_with('~') ? "./" + text : text);  // It is not the home folder.
  }

  std::string part(const FolderLayout::Part& files, std::string_view indent) const {
    return fmt::format("{0}images: {1}\n{0}masks: {2}\n", indent, path(files.images),
                       path(files.masks)) +
           (files.classes.empty() ? ""
                                  : fmt::format("{}classes: {}\n", indent, path(files.classes)));
  }

  const InitOptions& options_;
  fs::path home_;
  FolderLayout layout_;
  std::string data_keys_;
};

std::string list_of(const std::vector<std::string>& names) {
  std::vector<std::string> quoted(names.size());
  std::ranges::transform(names, quoted.begin(), in_quotes);
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

// The keys of `data` that say what outlines mean.
struct OutlineKeys {
  explicit OutlineKeys(const OutlineSurvey& survey) {
    constexpr size_t kMostClasses = 32;
    bool has_single_names = false;
    for (const auto& [name, label] : survey.labels) {
      if (label.looks_like_regions) {
        regions.push_back(name);
      } else if (label.is_kind) {
        (label.lies_within.empty() ? class_names : parts).push_back(name);
      } else {
        has_single_names |= name != kUnclassified && !label.is_ignored;
      }
    }
    std::ranges::stable_sort(class_names, std::greater(), [&](const std::string& name) {
      return survey.labels.at(name).outlines;
    });
    // A list would leave out the objects that have a name of their own.
    if (has_single_names || class_names.size() > kMostClasses ||
        class_names.size() + parts.size() < 2) {
      class_names.clear();
      parts.clear();
    }
  }

  std::vector<std::string> regions;
  std::vector<std::string> class_names;  // The commonest first. None, if there is only one kind.
  std::vector<std::string> parts;        // Kinds that lie within others, and are no objects.
};

void propose_outline_keys(std::span<const AnnotatedPair> pairs, Draft& draft) {
  const OutlineSurvey survey(pairs);
  const OutlineKeys keys(survey);
  std::vector<std::string> seen;
  for (const auto& [name, label] : survey.labels) {
    if (label.is_kind || label.looks_like_regions || name == kUnclassified)
      seen.push_back(fmt::format("{} ({})", name, label.outlines));
  }
  if (!seen.empty()) spdlog::info("the outlines are {}", fmt::join(seen, ", "));
  const auto propose = [&](const std::string& key, const std::string& rest) {
    if (!draft.has_data_key(key)) draft.add_data_key(key + ": " + rest);
  };
  if (!keys.regions.empty())
    propose("regions", list_of(keys.regions) + " # they hold the others; only they are learnt");
  if (!keys.class_names.empty() && pairs[0].classes.empty()) {
    propose("class_names", list_of(keys.class_names) + " # a kind that is not listed is ignored");
    if (!keys.parts.empty())
      propose("background",
              list_of(keys.parts) + " # they lie within the others, and are no objects");
  }
  if (survey.has_nuclei) propose("cell_part", "cell           # or nucleus");
}

// With so few files, a whole one is too much to give up, and too little to judge a model by.
constexpr size_t kMostFilesToCut = 6;

std::string recipe_section(const ProposedRecipe& proposed, ImageKind kind,
                           const DataStatistics& statistics) {
  const Recipe& recipe = proposed.recipe;
  const auto list = [&](const Vec3& all) {
    return fmt::format("[{}]", fmt::join(recipe.spatial(all), ", "));
  };
  const auto shape = [&](const Vec3& all) { return format_shape(recipe.spatial(all)); };
  std::string text;
  const auto add = [&](const std::string& line, const std::string& comment) {
    text += fmt::format("{:<27} # {}\n", line, comment);
  };
  add(fmt::format("batch_size: {}", recipe.batch_size),
      "raise it as far as the GPU's memory allows");
  add("patch_size: " + list(recipe.patch),
      fmt::format("the images are {} and up; 95 % of the objects fit in {}",
                  shape(statistics.smallest_image), shape(statistics.extents_at(0.95))));
  for (const Advice& advice : proposed.advice) {
    for (const auto& [line, comment] : advice.settings) add(line, comment);
  }
  if (recipe.dimensions == 3) {
    add(fmt::format("anisotropy: [{:g}]", fmt::join(recipe.anisotropy, ", ")),
        recipe.facts.stated_anisotropy ? "from the files' voxel size"
                                       : "from the objects' extents");
  }
  if (recipe.class_count > 0)
    add(fmt::format("n_classes: {}", recipe.class_count), "the highest class");
  text += fmt::format("\n# The {} preset, as {}.\n", name_of(kind), reason_for(kind));
  add("augment:", "`starfeed preview` shows their effect");
  for (const std::string& step : preset_steps(kind, recipe)) text += "  - " + step + "\n";
  return text;
}

}  // namespace

ProposedConfig propose_config(const InitOptions& options) {
  if (std::error_code error; !fs::is_directory(options.folder, error)) {
    throw DataError("{} is not a folder: name the one that holds the images and masks.",
                    options.folder.string());
  }
  const FolderLayout layout = find_layout(options.folder);
  Draft draft(options, layout);
  // What was set on the command line goes into the file too.
  std::string daemon_keys;

  for (const std::string& assignment : options.assignments) {
    const size_t equals = assignment.find('=');
    const std::string key = assignment.substr(0, equals);
    const std::string line = key.substr(key.find('.') + 1) + ": " + assignment.substr(equals + 1);
    constexpr std::string_view kAllowed[] = {
        "data.axes",        "data.mask_axes", "data.mask_kind",  "data.ignore_label",
        "data.nan",         "data.channels",  "data.normalize",  "data.class_names",
        "data.regions",     "data.cell_part", "data.background", "data.labelled",
        "data.orientation", "memory_limit",   "cache_dir"};
    if (equals == std::string::npos ||
        std::count(std::begin(kAllowed), std::end(kAllowed), key) == 0) {
      throw ConfigError("--set {}: init takes one of {}. Edit the rest in the file that it writes.",
                        assignment, fmt::join(kAllowed, ", "));
    }
    if (key.starts_with("data.")) {
      draft.add_data_key(line);
    } else {
      daemon_keys +=
          key == "cache_dir"
              ? "cache_dir: " + in_quotes(draft.config(2).device.cache_dir.string()) + "\n"
              : line + "\n";
    }
  }

  Problems first_only;
  ThreadPool pool(draft.config(2).thread_count());
  const std::vector<AnnotatedPair> pairs =
      read_outlines(find_files(draft.config(2).data, first_only), pool, first_only);
  propose_outline_keys(pairs, draft);
  const int dimensions = options.dimensions ? *options.dimensions : find_dimensions(pairs);
  const bool has_copies =
      std::ranges::none_of(pairs, [](const FilePair& pair) { return pair.group.empty(); }) &&
      pairs.front().group != pairs.back().group;
  const bool cuts = !layout.validation && pairs.size() <= kMostFilesToCut && !has_copies;
  if (!layout.validation && !cuts) {
    draft.add_data_key("validation: 0.15          # hold out about this share of the files");
    if (has_copies)
      draft.add_data_key(
          R"(groups: '^(.*)\.rf\.'     # Roboflow's copies of an image stay on one side)");
  }
  const Dataset data = load_dataset(draft.config(dimensions), pool);
  if (cuts) draft.add_data_key("validation: {region: 0.2} # hold out this share of each image");
  const ImageKind kind = data.facts.kind;
  const DataStatistics statistics(data.train);
  if (statistics.extents.empty()) {
    throw DataError(
        "the masks in {} have no object to choose a recipe by: check that they are label images.",
        options.folder.string());
  }
  const ProposedRecipe proposed = propose_recipe(data, statistics);
  bool suits_targets = true;
  for (const Advice& advice : proposed.advice) {
    for (const std::string& warning : advice.warnings) spdlog::warn("{}", warning);
    suits_targets = suits_targets && advice.warnings.empty();
  }
  const std::string text =
      fmt::format("# For {} of {}, with {}. Relative paths start at this file's folder.\n{}{}\n{}",
                  count_of(std::ssize(data.train) + std::ssize(data.validation),
                           dimensions == 2 ? "image" : "volume"),
                  count_of(data.channels(), "channel"), count_of(data.object_count(), "object"),
                  daemon_keys, draft.data_section(), recipe_section(proposed, kind, statistics));
  return {text + propose_synthetic(data, statistics, suits_targets), kind};
}

}  // namespace starfeed
