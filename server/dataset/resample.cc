#include "server/dataset/resample.h"

#include <map>
#include <set>

#include "server/dataset/plan_parts.h"

namespace starfeed {
namespace {

Vector factors_of(const LoadedPair& pair, const Config& config, const Dataset& data) {
  const int source = pair.files.source;
  return resampling_factors(config.data.size_of(config.data.sources[source]), config.dimensions,
                            data.sizes[source].median_before, pair.frames[0]);
}

}  // namespace

void measure_sizes(std::span<const LoadedPair> pairs, const Config& config, Dataset& data) {
  const std::vector<SourceConfig>& sources = config.data.sources;
  const auto trains = [](const LoadedPair& pair) {
    return pair.split == Split::kTrain && !pair.frames.empty();
  };
  // Sources without a size of their own are measured together, and so keep their proportions.
  const auto group_of = [&](int source) { return sources[source].size.is_set() ? source : -1; };
  std::map<int, std::vector<Extents>> per_image;
  for (const LoadedPair& pair : pairs) {
    for (size_t i = 0; trains(pair) && i < pair.frames.size(); ++i) {
      if (const auto extents = pair.frames[i].median_extents())
        per_image[group_of(pair.files.source)].push_back(*extents);
    }
  }
  data.sizes.resize(sources.size());
  for (int i = 0; i < std::ssize(sources); ++i) {
    data.sizes[i].median_before = median_of(per_image[group_of(i)]);
    data.is_resampled |= config.data.size_of(sources[i]).is_set();
  }
  std::map<int, std::set<Vector>> scales;
  std::set<Vector> all;
  Problems reported_later(Problems::Mode::kCollect);
  for (const LoadedPair& pair : pairs) {
    if (!trains(pair)) continue;
    reported_later.attempt([&] {
      all.insert(*scales[pair.files.source].insert(factors_of(pair, config, data)).first);
    });
  }
  for (const auto& [source, found] : scales) {
    if (found.size() == 1) data.sizes[source].scale = *found.begin();
  }
  if (data.is_resampled && all.size() == 1) data.scale = *all.begin();
}

std::vector<LoadedPair> cut_and_resample(std::vector<LoadedPair> pairs, const Dataset& data,
                                         const ClassTables& tables, const LoadContext& context) {
  const auto held_out_share = [&](const LoadedPair& pair) {
    return pair.split == Split::kTrain
               ? context.config.data.sources[pair.files.source].hold_out.region
               : 0;
  };
  if (!data.is_resampled &&
      std::ranges::none_of(pairs, [&](const LoadedPair& pair) { return held_out_share(pair) > 0; }))
    return pairs;
  std::vector<LoadedPair> planned;
  for (const LoadedPair& pair : pairs) {
    if (pair.frames.empty()) continue;
    attempt_with(pair.files, context.problems, [&] {
      planned.push_back(
          {pair.files, pair.number, pair.split,
           plan_parts(pair.frames, factors_of(pair, context.config, data), held_out_share(pair))});
    });
  }
  pairs.clear();  // This frees the whole frames first.
  return load_frames(std::move(planned), tables, context);
}

}  // namespace starfeed
