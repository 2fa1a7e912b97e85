#include "server/data/data_files.h"

#include <spdlog/spdlog.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "server/formats/csv_reader.h"
#include "server/formats/raw_array.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

double read_weight(const std::string& place, std::string text) {
  std::replace(text.begin(), text.end(), ',', '.');
  const double weight = parse_number<double>(text).value_or(0);
  if (!(weight >= kMinWeight && weight <= kMaxWeight)) {
    throw DataError("{}: the weight \"{}\" is not a number from {:g} to {:g}: correct it.", place,
                    text.substr(0, 80), kMinWeight, kMaxWeight);
  }
  return weight;
}

// Each row is a source of its own.
void read_manifest(const DataConfig& config, SplitFiles& files, Problems& problems) {
  constexpr std::string_view kColumns[] = {"image", "mask", "classes", "weight", "split"};
  enum Column { kImage, kMask, kClasses, kWeight, kSplit };
  const fs::path manifest = config.manifest->path();
  const auto path_of = [&](std::string cell) {
    std::replace(cell.begin(), cell.end(), '\\', '/');
    return cell.empty() ? fs::path() : (manifest.parent_path() / cell).lexically_normal();
  };
  std::set<fs::path> seen;
  for (const TableRow& row : parse_table(manifest, read_text_file(manifest), kColumns, 3)) {
    problems.attempt([&] {
      const std::string place = fmt::format("{}:{}", manifest.string(), row.line);
      const std::vector<std::string>& cells = row.cells;
      const std::string split = lower_case(cells[kSplit]);
      const bool held_out = split == "validation" || split == "val";
      if (split == "test") return;
      if (!held_out && !split.empty() && split != "train") {
        throw DataError("{}: the split \"{}\" is unknown: write train, validation or test.", place,
                        cells[kSplit].substr(0, 80));
      }
      FilePair pair{cells[kImage], path_of(cells[kImage]), path_of(cells[kMask]),
                    path_of(cells[kClasses])};
      if (pair.image.empty() || pair.mask.empty() || pair.image == pair.mask) {
        throw DataError("{}: the row needs an image, and another file as its mask: correct it.",
                        place);
      }
      if (!seen.insert(pair.image).second)
        throw DataError("{}: {} is listed twice: remove one row.", place, pair.name);
      if (pair.classes.empty() && config.classes) pair.classes = config.classes->path();
      std::error_code error;
      pair.mask_is_object_folder = fs::is_directory(pair.mask, error) &&
                                   Location(pair.mask).container.extension() != ".zarr";
      pair.options = config.options;
      pair.source = row.line;
      if (!cells[kWeight].empty()) pair.weight = read_weight(place, cells[kWeight]);
      (held_out ? files.validation : files.train).push_back(std::move(pair));
    });
  }
  if (files.train.empty() && problems.found().empty())
    throw DataError("{} lists no training image: add rows.", manifest.string());
  if (!files.validation.empty() && (config.validation_share > 0 || config.validation_files)) {
    throw ConfigError("data.validation is set, but {} has validation rows too: keep one of them.",
                      manifest.string());
  }
}

// Holds out the files whose names hash lowest, so that a new file moves at most one old one.
void hold_out(const DataConfig& config, SplitFiles& files) {
  if (files.train.size() < 2) {
    throw ConfigError(
        "data.validation would leave no image for training, as there is only one file: "
        "remove the key, or add files.");
  }
  const int64_t total = std::ssize(files.train);
  const int64_t count = std::clamp<int64_t>(
      std::llround(config.validation_share * static_cast<double>(total)), 1, total - 1);
  const auto rank = [&](const FilePair& pair) {
    return std::pair(XXH3_64bits_withSeed(pair.name.data(), pair.name.size(), config.split_seed),
                     std::string_view(pair.name));
  };
  std::stable_sort(files.train.begin(), files.train.end(),
                   [&](const FilePair& a, const FilePair& b) { return rank(a) > rank(b); });
  files.validation.assign(files.train.end() - count, files.train.end());
  files.train.resize(total - count);
}

void warn_of_overlap(const SplitFiles& files) {
  std::set<fs::path> trained;
  for (const FilePair& pair : files.train) trained.insert(pair.image.lexically_normal());
  for (const FilePair& pair : files.validation) {
    if (!trained.contains(pair.image.lexically_normal())) continue;
    spdlog::warn("data.validation has training images, such as {}, so its losses will flatter",
                 printable(pair.image.string()));
    return;
  }
}

}  // namespace

SplitFiles find_files(const DataConfig& config, Problems& problems) {
  SplitFiles files;
  if (config.manifest) problems.attempt([&] { read_manifest(config, files, problems); });
  for (int source = 0; source < std::ssize(config.sources); ++source) {
    problems.attempt([&] {
      for (FilePair& pair : pair_up(config.sources[source], problems)) {
        files.train.emplace_back(std::move(pair)).source = source;
      }
    });
  }
  if (config.validation_files)
    problems.attempt([&] { files.validation = pair_up(*config.validation_files, problems); });
  warn_of_overlap(files);
  if (config.validation_share > 0 && !files.train.empty())
    problems.attempt([&] { hold_out(config, files); });
  for (std::vector<FilePair>* pairs : {&files.train, &files.validation}) {
    std::sort(pairs->begin(), pairs->end(), [](const FilePair& a, const FilePair& b) {
      return std::tie(a.name, a.source) < std::tie(b.name, b.source);
    });
  }
  return files;
}

}  // namespace starfeed
