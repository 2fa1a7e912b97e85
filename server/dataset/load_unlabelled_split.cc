#include "server/dataset/load_unlabelled_split.h"

#include <spdlog/spdlog.h>

#include "server/dataset/load_layers.h"
#include "server/dataset/resample.h"

namespace starfeed {
namespace {

using Loaded = UnlabelledImages::Loaded;

// A model that has learnt from a copy of a held-out image would be scored on what it has seen.
int64_t drop_copies_of_held_out(std::span<LoadedPair> pairs, const Dataset& data) {
  std::vector<const Picture*> pictures;
  for (const auto* split : {&data.validation, &data.test}) {
    for (const SourceImage& image : *split) pictures.push_back(&image.picture);
  }
  const size_t held_out = pictures.size();
  std::vector<LoadedPair*> owners;
  for (LoadedPair& pair : pairs) {
    for (const SourceImage& frame : pair.frames) pictures.push_back(&frame.picture);
    owners.resize(pictures.size() - held_out, &pair);
  }
  DisjointSets copies = find_copies(pictures);
  std::set<LoadedPair*> dropped;
  for (size_t i = 0; i < owners.size(); ++i) {
    if (copies.first_of(held_out + i) < held_out) dropped.insert(owners[i]);
  }
  for (LoadedPair* pair : dropped) pair->frames.clear();
  return std::ssize(dropped);
}

// One bad file among thousands must not stop the training.
Loaded load_split(std::span<const FilePair> files, const Config& config, ThreadPool& pool,
                  const Dataset& data) {
  Problems problems(Problems::Mode::kCollect);
  const LoadContext context{config,
                            pool,
                            problems,
                            logged_progress(),
                            static_cast<double>(data.bytes_in_memory()),
                            data.channels()};
  std::vector<LoadedPair> pairs;
  for (const FilePair& each : files) pairs.push_back({AnnotatedPair(each), 0, Split::kUnlabelled});
  pairs = cut_and_resample(load_frames(std::move(pairs), {}, context), data, {}, context);
  Loaded loaded;
  if (const int64_t copies = config.data.keeps_copies ? 0 : drop_copies_of_held_out(pairs, data))
    loaded.warnings.push_back("the unlabelled split leaves out " + count_of(copies, "file") +
                              " with the same picture as a held-out image");
  load_layers(pairs, data.facts.layers.size(), context);
  for (LoadedPair& pair : pairs) std::ranges::move(pair.frames, std::back_inserter(loaded.images));
  for (SourceImage& image : loaded.images)
    image.diameter = data.median_extents ? diameter_of(*data.median_extents) : 0;

  std::set<std::string> messages;  // Threads found them in any order.
  for (const Error& error : problems.found()) messages.insert(error.what());
  if (loaded.images.empty()) {
    throw DataError(
        "no unlabelled image can be used. {}",
        messages.empty() ? "Each is a copy of a held-out image: add others." : *messages.begin());
  }
  if (!messages.empty()) {
    loaded.warnings.push_back(
        fmt::format("the unlabelled split leaves out {}, such as this one: {}",
                    count_of(std::ssize(problems.found()), "file"), *messages.begin()));
  }
  for (const std::string& warning : loaded.warnings) spdlog::warn("{}", printable(warning));
  return loaded;
}

}  // namespace

void add_unlabelled_split(std::vector<FilePair> files, const std::set<std::string>& held_out_groups,
                          const LoadContext& context, Dataset& data) {
  if (!context.config.data.keeps_copies)
    std::erase_if(files,
                  [&](const FilePair& each) { return held_out_groups.contains(each.group); });
  data.unlabelled_files.assign(context.config.data.sources.size(), 0);
  for (const FilePair& each : files) {
    ++data.unlabelled_files[each.source];
    data.files.push_back(each.image);
  }
  if (files.empty()) return;
  data.unlabelled = std::make_shared<UnlabelledImages>(
      [files = std::move(files), config = context.config, &pool = context.pool](
          const Dataset& labelled) { return load_split(files, config, pool, labelled); });
}

}  // namespace starfeed
