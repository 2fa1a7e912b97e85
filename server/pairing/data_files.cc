#include "server/pairing/data_files.h"

#include <fnmatch.h>
#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "server/pairing/manifest.h"
#include "server/pairing/pairing.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

void find_groups(const std::string& expression, std::vector<FilePair>& pairs, Problems& problems) {
  const RE2 pattern(expression, RE2::Quiet);
  for (FilePair& pair : pairs) {
    re2::StringPiece found[2];
    if (!pair.group.empty()) continue;
    if (pattern.Match(pair.name, 0, pair.name.size(), RE2::UNANCHORED, found, 2)) {
      const re2::StringPiece& group = found[pattern.NumberOfCapturingGroups() > 0 ? 1 : 0];
      pair.group.assign(group.begin(), group.end());
    }
    if (!pair.group.empty() || pair.mask.empty()) continue;
    attempt_with(pair, problems, [&] {
      throw ConfigError(
          "data.groups finds no group in the name {}: change it to match every image.", pair.name);
    });
  }
}

// As in 01_GT/SEG/man_seg007.tif, beside 01_GT/TRA/man_track007.tif and 01_ST/SEG/man_seg007.tif.
void find_gold_truth(FilePair& pair) {
  const fs::path folder = normal_path(pair.mask).parent_path().parent_path();
  const std::string truth = folder.string();
  const std::string name = pair.mask.filename();
  std::string time;
  pair.is_gold_truth =
      !truth.ends_with("_ST") && RE2::FullMatch(name, R"(man_seg_?(\d+)(?:_\d+)?\.tif)", &time);
  if (!pair.is_gold_truth) return;
  std::vector<fs::path> candidates;
  // A mark lies in only a few of its cell's planes.
  if (pair.plane_masks.empty())
    candidates.push_back(folder / "TRA" / ("man_track" + time + ".tif"));
  if (truth.ends_with("_GT"))
    candidates.emplace_back(truth.substr(0, truth.size() - 2) + "ST/SEG/man_seg" + time + ".tif");
  for (const fs::path& path : candidates) {
    if (pair.all_cells.empty() && is_file(path)) pair.all_cells = path;
  }
}

// Roboflow saves an image's augmented copies as NAME.rf.HASH.jpg. Empty for any other name.
std::string roboflow_original(const std::string& name) {
  static const RE2 kCopy(R"((.*)\.rf\.[0-9a-zA-Z]{20,32}\.\w+)");
  std::string original;
  RE2::FullMatch(name, kCopy, &original);
  return original;
}

// The files of one of the config's `images`, or of its `unlabelled`.
struct Listings {
  const PairPatterns* patterns;
  Split split;
  std::vector<FilePair> files;
};

void keep_picked(Listings& listed) {
  const std::vector<std::string>& only = listed.patterns->only;
  const std::set<std::string> names(only.begin(), only.end());
  std::vector<std::string> globs;
  std::ranges::copy_if(only, std::back_inserter(globs), has_wildcard);
  std::erase_if(listed.files, [&](const FilePair& pair) {
    return !names.contains(pair.name) && std::ranges::none_of(globs, [&](const std::string& glob) {
      return fnmatch(glob.c_str(), pair.name.c_str(), 0) == 0;
    });
  });
  if (!listed.files.empty()) return;
  throw DataError("`only` picks no image of {}: write their names as `starfeed check --json` does.",
                  listed.patterns->images.key);
}

void leave_the_rest(std::vector<Listings>& all) {
  std::set<std::pair<Split, std::string>> picked;
  for (const Listings& listed : all) {
    if (listed.patterns->only.empty() || listed.split == Split::kUnlabelled) continue;
    for (const FilePair& pair : listed.files) picked.emplace(listed.split, normal_path(pair.image));
  }
  for (Listings& listed : all) {
    if (picked.empty() || !listed.patterns->only.empty()) continue;
    std::erase_if(listed.files, [&](const FilePair& pair) {
      return picked.contains({listed.split, normal_path(pair.image)});
    });
  }
}

void list_source(const SourceConfig& source, int number, std::vector<Listings>& all,
                 Problems& problems) {
  const auto add = [&](const PairPatterns& patterns, Split split, const auto& list) {
    problems.attempt([&] {
      Listings listed{&patterns, split, list()};
      if (!patterns.only.empty() && split != Split::kUnlabelled) keep_picked(listed);
      for (FilePair& pair : listed.files) {
        pair.split = pair.mask.empty() ? Split::kUnlabelled : split;
        pair.source = pair.weight_group = number;
      }
      all.push_back(std::move(listed));
    });
  };
  const auto add_pairs = [&](const PairPatterns& patterns, Split split) {
    add(patterns, split, [&] {
      Pairing found = pair_up(patterns, problems);
      // Those beside held-out images are likely of the same specimens.
      if (split == Split::kTrain) {
        std::ranges::move(found.unlabelled, std::back_inserter(found.pairs));
      } else if (!found.unlabelled.empty() && !found.pairs.empty() && !found.pairs[0].coco_entry) {
        spdlog::warn("{}: leaving out {} without a mask, such as {}", patterns.images.key,
                     count_of(std::ssize(found.unlabelled), "image"),
                     printable(found.unlabelled[0].image.string()));
      }
      return found.pairs;
    });
  };
  if (source.has_pairs()) add_pairs(source, Split::kTrain);
  if (source.validation_files) add_pairs(*source.validation_files, Split::kValidation);
  if (source.test_files) add_pairs(*source.test_files, Split::kTest);
  for (const FilePattern& images : source.unlabelled)
    add(source, Split::kUnlabelled, [&] { return list_unlabelled(images, source); });
}

// Another source or split may have its mask, or may use it as something else.
void keep_truly_unlabelled(DataFiles& files) {
  if (files.unlabelled.empty()) return;
  std::set<std::string> used;
  for (const FilePair& pair : files.labelled) {
    for (const fs::path& path : pair.all()) used.insert(normal_path(path));
  }
  std::erase_if(files.unlabelled,
                [&](const FilePair& pair) { return !used.insert(normal_path(pair.image)).second; });
}

// Sources with the same names would take each other's.
void refuse_shared_layers(std::span<const FilePair> pairs, Problems& problems) {
  std::map<std::string, const FilePair*> owners;
  for (const FilePair& pair : pairs) {
    for (const FilePair::LayerFile& layer : pair.layers) {
      if (layer.path.empty()) continue;
      const FilePair& owner = *owners.try_emplace(normal_path(layer.path), &pair).first->second;
      if (normal_path(owner.image) == normal_path(pair.image)) continue;
      problems.report(
          DataError("{} would be the layer of both {} and {}: give each source and split "
                    "`layers` with its own files.",
                    layer.path.string(), owner.image.string(), pair.image.string()));
    }
  }
}

}  // namespace

DataFiles find_files(const DataConfig& config, Problems& problems) {
  std::vector<Listings> all;
  if (config.manifest)
    problems.attempt([&] {
      all.push_back({&config, Split::kTrain, read_manifest(config, problems)});
    });
  for (int i = 0; i < std::ssize(config.sources); ++i)
    list_source(config.sources[i], i, all, problems);
  leave_the_rest(all);
  std::vector<FilePair> pairs;
  for (Listings& listed : all) {
    problems.attempt([&] { add_layers(listed.patterns->layers, listed.files, problems); });
    std::ranges::move(listed.files, std::back_inserter(pairs));
  }
  for (FilePair& pair : pairs) {
    if (config.groups.empty() && pair.group.empty()) pair.group = roboflow_original(pair.name);
    if (pair.mask.empty()) continue;
    const bool holds_its_classes = pair.format == AnnotationFormat::kMatlab
                                       ? pair.options.class_names.size() > 1
                                       : pair.options.masks_have_classes();
    if (holds_its_classes && pair.classes.empty()) pair.classes = pair.mask;
    find_gold_truth(pair);
  }
  if (!config.groups.empty()) find_groups(config.groups, pairs, problems);
  DataFiles files;
  for (FilePair& pair : pairs)
    (pair.mask.empty() ? files.unlabelled : files.labelled).push_back(std::move(pair));
  keep_truly_unlabelled(files);
  refuse_shared_layers(files.labelled, problems);
  std::ranges::sort(files.labelled, {}, [](const FilePair& pair) {
    return std::tie(pair.split, pair.name, pair.weight_group);
  });
  return files;
}

}  // namespace starfeed
