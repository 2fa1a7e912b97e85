#include "server/init/propose_config.h"

#include <spdlog/spdlog.h>
#include "server/config/presets.h"
#include "server/dataset/load_dataset.h"
#include "server/init/dimensions.h"
#include "server/init/propose_mask_channels.h"
#include "server/init/propose_outline_keys.h"
#include "server/init/propose_recipe.h"
#include "server/init/propose_sources.h"
#include "server/loading/outlines/read_outlines.h"
#include "server/pairing/data_files.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

// Proposes what the files do not say, and returns their dimensions.
int propose_reading(const InitOptions& options, ThreadPool& pool, Draft& draft) {
  Problems first_only;
  std::vector<FilePair> files = find_files(draft.config(2).data, first_only).labelled;
  std::set<int> sources;
  bool has_proposed = false;
  for (const FilePair& pair : files) {
    if (!sources.insert(pair.source).second) continue;
    if (const std::optional<Setting> channels = propose_mask_channels(pair)) {
      draft.propose_for(pair.source, *channels);
      has_proposed = true;
    }
  }
  if (has_proposed) files = find_files(draft.config(2).data, first_only).labelled;
  const std::vector<AnnotatedPair> pairs = read_outlines(files, pool, first_only);
  propose_outline_keys(pairs, draft);
  const std::optional<int> stated =
      options.dimensions ? options.dimensions : draft.stated_dimensions();
  return stated ? *stated : find_dimensions(pairs);
}

// For the sources that list no validation files.
void propose_validation(std::span<const LoadedPair> pairs, Draft& draft) {
  // With so few files, a whole one is too much to give up, and too little to judge a model by.
  constexpr int kMostFilesToCut = 6;
  const bool has_copies =
      std::ranges::none_of(pairs,
                           [](const LoadedPair& pair) { return pair.files.group.empty(); }) &&
      pairs.front().files.group != pairs.back().files.group;
  std::map<int, int> counts;
  for (const LoadedPair& pair : pairs) ++counts[pair.files.source];
  for (const LoadedPair& pair : pairs) {
    if (pair.split == Split::kValidation) counts.erase(pair.files.source);
  }
  for (const auto& [source, count] : counts) {
    const bool cuts = count <= kMostFilesToCut && !has_copies && !draft.is_stated("data.groups");
    if (!cuts && count == 1) continue;
    draft.propose_for(
        source, cuts ? Setting{"validation", "{region: 0.2}", "hold out this share of each image"}
                     : Setting{"validation", "0.15", "hold out about this share of the files"});
  }
  if (has_copies && !counts.empty() && pairs[0].files.name.find(".rf.") != std::string::npos)
    draft.propose(
        {"data.groups", R"('^(.*)\.rf\.')", "Roboflow's copies of an image stay on one side"});
}

std::vector<std::string> notes_on(const Dataset& data, const Draft& draft) {
  std::vector<std::string> notes;
  const std::vector<SourceFacts>& sources = data.facts.sources;
  for (int i = 0; i < std::ssize(sources) && !draft.is_stated("augment"); ++i) {
    const auto [train, validation, test, unlabelled] = data.image_counts_of(i);
    const ImageKind kind = sources[i].kind;
    if (train == 0 || sources[i].augment) continue;
    notes.push_back(fmt::format("chose the {} preset{}, as {}", name_of(kind),
                                sources.size() == 1
                                    ? ""
                                    : fmt::format(" for the source {} ({})", sources[i].name,
                                                  count_of(train + validation, "image")),
                                reason_for(kind)));
  }
  if (const int64_t count = data.unlabelled_file_count(); count > 0)
    notes.push_back("found " + count_of(count, "unlabelled image") +
                    ", which supervised training leaves out");
  return notes;
}

ProposedConfig propose_for(const FolderLayout& layout, const InitOptions& options) {
  Draft draft(options);
  for (const SourceLayout& source : layout.sources)
    draft.sources.push_back({source, std::to_string(draft.sources.size())});
  draft.unlabelled = layout.unlabelled;
  ThreadPool pool(draft.config(2).thread_count());
  const int dimensions = propose_reading(options, pool, draft);
  Problems first_only;
  Config config = draft.config(dimensions);
  LoadContext context{config, pool, first_only};
  context.compares_channels = false;
  LoadedFiles loaded = load_files(context);
  context.compares_channels = true;
  const bool has_changed = propose_sources(loaded, draft);
  config = draft.config(dimensions);
  if (has_changed) {
    loaded.pairs.clear();  // Two copies may not fit.
    loaded = load_files(context);
  }
  if (options.holds_out) propose_validation(loaded.pairs, draft);
  const Dataset data = make_dataset(std::move(loaded), context);
  log_warnings(data);
  const DataStatistics statistics(data.train);
  if (statistics.extents.empty()) {
    throw DataError(
        "the masks in {} have no object to choose a recipe by: check that they are label images.",
        options.folder.string());
  }
  propose_recipe(data, statistics, draft);
  const std::string heading = fmt::format(
      "# For {} of {}, with {}{}. Relative paths start at this file's folder.\n",
      count_of(std::ssize(data.train) + std::ssize(data.validation),
               dimensions == 2 ? "image" : "volume"),
      count_of(data.channels(), "channel"), count_of(data.object_count(), "object"),
      data.unlabelled ? fmt::format(", and {} unlabelled", data.unlabelled_file_count()) : "");
  return {heading + draft.text(), notes_on(data, draft)};
}

// Keeps the first, and each other one that can be loaded beside those before it.
void drop_misfits(FolderLayout& layout, const InitOptions& options) {
  FolderLayout fitting{{}, layout.unlabelled};
  for (const SourceLayout& source : layout.sources) {
    fitting.sources.push_back(source);
    try {
      const std::shared_ptr<void> quiet = without_warnings();
      propose_for(fitting, options);
    } catch (const DataError& error) {
      if (fitting.sources.size() == 1) throw;
      fitting.sources.pop_back();
      spdlog::warn("leaving out {} with {}, as {}", printable(source.train.images),
                   printable(source.train.masks), error.what());
    }
  }
  layout = fitting;
}

}  // namespace

ProposedConfig propose_config(const InitOptions& options) {
  use_storage_keys(options.assignments);
  if (!is_folder(options.folder)) {
    throw DataError("{} is not a folder: name the one that holds the images and masks.",
                    options.folder.string());
  }
  const Draft stated(options);
  if (stated.is_stated("data.sources") || stated.is_stated("data.manifest"))
    return propose_for({}, options);
  FolderLayout layout = find_layout(options.folder, stated.stated_globs(), stated.stated_keys());
  try {
    return propose_for(layout, options);
  } catch (const DataError&) {
    if (layout.sources.size() == 1) throw;
  }
  drop_misfits(layout, options);
  return propose_for(layout, options);
}

}  // namespace starfeed
