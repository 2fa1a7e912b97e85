#include "server/pairing/data_files.h"

#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "server/common/windows_paths.h"
#include "server/formats/csv_reader.h"
#include "server/formats/readers.h"
#include "server/formats/text_file.h"
#include "server/pairing/pairing.h"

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
void read_manifest(const DataConfig& config, std::vector<FilePair>& pairs, Problems& problems) {
  constexpr std::string_view kColumns[] = {"image", "mask", "classes", "weight", "split", "group"};
  enum Column { kImage, kMask, kClasses, kWeight, kSplit, kGroup };
  const fs::path manifest = config.manifest->path();
  const auto path_of = [&](std::string cell) {
    const std::optional<std::string> native = native_path(cell);
    if (!native) throw DataError("{}: {} {}.", manifest.string(), cell, kShareComplaint);
    cell = *native;
    std::replace(cell.begin(), cell.end(), '\\', '/');
    return cell.empty() ? fs::path() : (manifest.parent_path() / cell).lexically_normal();
  };
  std::set<fs::path> seen;
  for (const TableRow& row : parse_table(manifest, read_text_file(manifest), kColumns, 4)) {
    const std::vector<std::string>& cells = row.cells;
    const std::string split = lower_case(cells[kSplit]);
    FilePair pair{cells[kImage], path_of(cells[kImage]), path_of(cells[kMask]),
                  path_of(cells[kClasses])};
    pair.is_optional = split == "test";  // Stored manifests have such rows without masks.
    attempt_with(pair, problems, [&] {
      const std::string place = fmt::format("{}:{}", manifest.string(), row.line);
      const bool held_out = split == "validation" || split == "val";
      if (!held_out && !split.empty() && split != "train" && split != "test") {
        throw DataError("{}: the split \"{}\" is unknown: write train, validation or test.", place,
                        cells[kSplit].substr(0, 80));
      }
      if (pair.image.empty() || pair.mask.empty() || pair.image == pair.mask) {
        throw DataError("{}: the row needs an image, and another file as its mask: correct it.",
                        place);
      }
      if (!pair.is_optional && !seen.insert(pair.image).second)
        throw DataError("{}: {} is listed twice: remove one row.", place, pair.name);
      if (pair.classes.empty() && config.classes) pair.classes = config.classes->path();
      std::error_code error;
      pair.format = annotation_format(pair.mask);
      pair.mask_is_object_folder = !pair.format && fs::is_directory(pair.mask, error) &&
                                   Location(pair.mask).container.extension() != ".zarr";
      pair.options = config.options;
      pair.source = row.line;
      if (!cells[kWeight].empty()) pair.weight = read_weight(place, cells[kWeight]);
      pair.group = cells[kGroup];
      pair.split = split == "test" ? Split::kTest : held_out ? Split::kValidation : Split::kTrain;
      pairs.push_back(pair);
    });
  }
  const auto has = [&](Split split) {
    return std::ranges::count(pairs, split, &FilePair::split) > 0;
  };
  if (!has(Split::kTrain) && problems.found().empty())
    throw DataError("{} lists no training image: add rows.", manifest.string());
  if (has(Split::kValidation) && (config.hold_out.is_set() || config.validation_files)) {
    throw ConfigError("data.validation is set, but {} has validation rows too: keep one of them.",
                      manifest.string());
  }
}

void find_groups(const std::string& expression, std::vector<FilePair>& pairs, Problems& problems) {
  const RE2 pattern(expression, RE2::Quiet);
  for (FilePair& pair : pairs) {
    re2::StringPiece found[2];
    if (!pair.group.empty()) continue;
    if (pattern.Match(pair.name, 0, pair.name.size(), RE2::UNANCHORED, found, 2)) {
      const re2::StringPiece& group = found[pattern.NumberOfCapturingGroups() > 0 ? 1 : 0];
      pair.group.assign(group.begin(), group.end());
    }
    if (!pair.group.empty()) continue;
    attempt_with(pair, problems, [&] {
      throw ConfigError(
          "data.groups finds no group in the name {}: change it to match every image.", pair.name);
    });
  }
}

// As in 01_GT/SEG/man_seg007.tif, beside 01_GT/TRA/man_track007.tif and 01_ST/SEG/man_seg007.tif.
void find_gold_truth(FilePair& pair) {
  const fs::path folder = fs::absolute(pair.mask).lexically_normal().parent_path().parent_path();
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
    if (std::error_code error; pair.all_cells.empty() && fs::exists(path, error))
      pair.all_cells = path;
  }
}

// Roboflow saves an image's augmented copies as NAME.rf.HASH.jpg. Empty for any other name.
std::string roboflow_original(const std::string& name) {
  static const RE2 kCopy(R"((.*)\.rf\.[0-9a-zA-Z]{20,32}\.\w+)");
  std::string original;
  RE2::FullMatch(name, kCopy, &original);
  return original;
}

}  // namespace

bool attempt_with(const FilePair& pair, Problems& problems, const std::function<void()>& work) {
  if (!pair.is_optional) return problems.attempt(work);
  Problems collected(Problems::Mode::kCollect);
  if (collected.attempt(work)) return true;
  std::string_view message = collected.found()[0].what();
  if (message.ends_with('.')) message.remove_suffix(1);
  spdlog::warn("the test split leaves out an image: {}", message);
  return false;
}

std::vector<FilePair> find_files(const DataConfig& config, Problems& problems) {
  std::vector<FilePair> pairs;
  const auto add = [&](const PairPatterns& patterns, Split split, int source) {
    problems.attempt([&] {
      for (FilePair& pair : pair_up(patterns, problems)) {
        pair.split = split;
        pair.source = source;
        pairs.push_back(std::move(pair));
      }
    });
  };
  if (config.manifest) problems.attempt([&] { read_manifest(config, pairs, problems); });
  for (int source = 0; source < std::ssize(config.sources); ++source)
    add(config.sources[source], Split::kTrain, source);
  if (config.validation_files) add(*config.validation_files, Split::kValidation, 0);
  if (config.test_files) add(*config.test_files, Split::kTest, 0);
  for (FilePair& pair : pairs) {
    const bool holds_its_classes = pair.format == AnnotationFormat::kMatlab;
    if (holds_its_classes && pair.classes.empty() && pair.options.class_names.size() > 1)
      pair.classes = pair.mask;
    find_gold_truth(pair);
    if (config.groups.empty() && pair.group.empty()) pair.group = roboflow_original(pair.name);
  }
  if (!config.groups.empty()) find_groups(config.groups, pairs, problems);
  std::ranges::sort(
      pairs, {}, [](const FilePair& pair) { return std::tie(pair.split, pair.name, pair.source); });
  return pairs;
}

}  // namespace starfeed
