#include "server/dataset/load_files.h"

#include "server/dataset/hold_out.h"
#include "server/dataset/unlabelled_frames.h"
#include "server/loading/mask_warnings.h"
#include "server/loading/outlines/read_outlines.h"
#include "server/pairing/data_files.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

ClassTables read_tables(std::span<const FilePair> pairs, Problems& problems) {
  std::map<std::filesystem::path, std::vector<FilePair>> by_table;
  for (const FilePair& pair : pairs) {
    if (is_class_table(pair.classes)) by_table[pair.classes].push_back(pair);
  }
  ClassTables tables;
  for (const auto& entry : by_table) {
    attempt_with(entry.second[0], problems,
                 [&] { tables.try_emplace(entry.first, entry.first, entry.second); });
  }
  return tables;
}

void judge_masks(std::vector<LoadedPair>& pairs, const LoadContext& context) {
  std::map<int, std::vector<std::vector<SourceImage>*>> by_source;
  for (LoadedPair& pair : pairs) by_source[pair.files.source].push_back(&pair.frames);
  for (const auto& entry : by_source) settle_doubts(entry.second, context.problems);
}

// The pairs have no frames yet.
LoadedFiles list_pairs(const LoadContext& context) {
  Problems& problems = context.problems;
  use_storage(context.config.storage, context.config.device.cache_dir);
  DataFiles all = find_files(context.config.data, problems);
  const std::vector<FilePair>& found = all.labelled;
  context.progress("reading annotations");
  const bool waits = std::ranges::any_of(found, is_remote, &FilePair::mask);
  std::vector<AnnotatedPair> annotated =
      read_outlines(found, waits ? network_pool() : context.pool, problems);
  LoadedFiles loaded{{}, OutlineSurvey(annotated), {}, {}, std::move(all.unlabelled)};
  problems.attempt([&] { check_outline_names(annotated, loaded.outlines); });
  problems.attempt(
      [&] { loaded.psfs = load_psfs(context.config.data, context.config.dimensions); });
  loaded.tables = read_tables(found, problems);
  loaded.pairs.reserve(annotated.size());
  for (AnnotatedPair& files : annotated) {
    const Split split = files.split;
    loaded.pairs.push_back({std::move(files), static_cast<uint32_t>(loaded.pairs.size()), split});
  }
  return loaded;
}

}  // namespace

LoadedFiles load_files(const LoadContext& context) {
  const DataConfig& config = context.config.data;
  Problems& problems = context.problems;
  LoadedFiles loaded = list_pairs(context);
  loaded.pairs = load_frames(std::move(loaded.pairs), loaded.tables, context);
  judge_masks(loaded.pairs, context);
  problems.attempt([&] { mark_unlabelled_frames(loaded.pairs); });
  const size_t training = std::ranges::count(loaded.pairs, Split::kTrain, &LoadedPair::split);
  if (training > 0)
    problems.attempt([&] { hold_out(config, std::span(loaded.pairs).first(training)); });
  return loaded;
}

}  // namespace starfeed
