// One rule finds all layouts: of the globs that the files suggest, take the two that give the most
// pairs of an image and a mask.
#include "server/init/layout.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "server/formats/readers.h"
#include "server/init/file_sets.h"
#include "server/init/pair_fit.h"
#include "server/pairing/pairing.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using Part = FolderLayout::Part;

// Only content could not tell its outlines from its tracking marks, or gold from silver.
std::optional<Part> cell_tracking_challenge(const fs::path& folder) {
  std::set<std::string> names;
  for (const Listed& entry : list_folder(folder).folders) names.insert(entry.name);
  const auto has_truth = [&](const char* suffix) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      return name.size() == 2 && names.contains(name + suffix);
    });
  };
  if (!has_truth("_GT") && !has_truth("_ST")) return std::nullopt;
  if (has_truth("_GT") && has_truth("_ST")) {
    spdlog::info(
        "using the gold truth, and ignoring the cells that it does not outline: for the silver "
        "truth, which has nearly all, change _GT to _ST in data.masks");
  }
  return Part{"[0-9][0-9]/t*.tif",
              fmt::format("[0-9][0-9]_{}/SEG/man_seg*.tif", has_truth("_GT") ? "GT" : "ST")};
}

template <class T>
std::array<const T*, 3> samples_of(const std::vector<T>& all) {
  return {&all.front(), &all[all.size() / 2], &all.back()};
}

struct Trial {
  Part part;
  std::vector<FilePair> pairs;
  int64_t problems = 0;
  int evidence = 0;
  int complexity = 0;

  // A problem, such as an image without its mask, is for the user to fix.
  auto merit() const { return std::tuple(pairs.size(), evidence, -problems); }

  // Of two as good, the one that lies higher up, and then the one whose masks lie nearer.
  auto rank() const {
    const fs::path image = pairs[0].image.lexically_normal();
    const fs::path mask = pairs[0].mask.lexically_normal();
    const auto depth = [](const fs::path& path) { return std::distance(path.begin(), path.end()); };
    return std::tuple(merit(), -depth(image) - depth(mask), -depth(mask.lexically_relative(image)));
  }
};

class Search {
 public:
  Search(fs::path folder, const std::vector<FoundFile>& files)
      : folder_(std::move(folder)), files_(files), judge_(folder_) {}

  std::optional<Trial> best_of(NamedSplit split) {
    const std::vector<FileSet> sets = file_sets(files_, split);
    const auto is_of_split = [&](const FileSet& set) { return set.files[0]->split == split; };
    // The most pairs that two sets can give. Once some are found, smaller sets need no trial.
    std::multimap<size_t, std::array<const FileSet*, 2>, std::greater<>> by_size;
    for (const FileSet& images : sets) {
      for (const FileSet& masks : sets) {
        const bool is_coco = masks.files[0]->format == AnnotationFormat::kCoco;
        if (is_of_split(images) || is_of_split(masks))
          by_size.insert({std::min(images.files.size(), is_coco ? SIZE_MAX : masks.files.size()),
                          {&images, &masks}});
      }
    }
    std::vector<Trial> trials;
    size_t most = 1;
    for (const auto& [size, both] : by_size) {
      const auto [images, masks] = both;
      if (size < most) break;
      if (!may_hold(*images, Role::kImage) || !may_hold(*masks, Role::kMask)) continue;
      std::optional<Trial> trial = attempt({images->pattern, masks->pattern});
      if (!trial) continue;
      trial->complexity = images->complexity + masks->complexity;
      most = std::max(most, trial->pairs.size());
      trials.push_back(std::move(*trial));
    }
    if (trials.empty()) return std::nullopt;
    std::ranges::stable_sort(trials, std::greater(), [](const Trial& trial) {
      return std::tuple(trial.rank(), -trial.complexity);
    });
    for (const Trial& other : trials) refuse_if_as_good(trials[0], other);
    add_classes(sets, trials[0]);
    return std::move(trials[0]);
  }

  std::optional<Trial> attempt(const Part& part) {
    const auto pattern = [&](const std::string& text) {
      return FilePattern{"data.masks", folder_, as_config_pattern(text)};
    };
    PairPatterns patterns{pattern(part.images), pattern(part.masks), {}, {}, {}};
    if (!part.classes.empty()) patterns.classes = pattern(part.classes);
    Trial trial{part, {}};
    Problems problems(Problems::Mode::kCollect);
    const spdlog::level::level_enum level = spdlog::get_level();
    spdlog::set_level(spdlog::level::err);
    const std::shared_ptr<void> restore(nullptr, [&](void* /*none*/) { spdlog::set_level(level); });
    problems.attempt([&] { trial.pairs = pair_up(patterns, problems); });
    if (trial.pairs.empty()) {
      // Unlike a wrong guess, a damaged file that was surely meant is worth its message.
      if (!problems.found().empty() && annotation_format(patterns.masks.path()))
        first_problem = first_problem.value_or(problems.found()[0]);
      return std::nullopt;
    }
    trial.problems = std::ssize(problems.found());
    for (const FilePair* pair : samples_of(trial.pairs)) {
      const std::optional<int> evidence = judge_.evidence_for(*pair);
      if (!evidence) return std::nullopt;
      trial.evidence += *evidence;
    }
    return trial;
  }

  std::optional<Error> first_problem;

 private:
  bool may_hold(const FileSet& set, Role role) {
    // A folder may hold both kinds in turn.
    std::vector<const FoundFile*> some(
        set.files.begin(), set.files.begin() + std::min<int64_t>(std::ssize(set.files), 4));
    some.push_back(set.files.back());
    return std::ranges::any_of(some, [&](const FoundFile* file) {
      if (file->format) return role == Role::kMask;
      const fs::path path = (folder_ / file->path).string() + file->data_set;
      return role == Role::kMask ? judge_.may_be_mask(path) : judge_.may_be_image(path);
    });
  }

  // Two that could both be meant are left to the user.
  void refuse_if_as_good(const Trial& best, const Trial& other) const {
    const auto is_same = [&](fs::path FilePair::*side) {
      return (best.pairs[0].*side).lexically_normal() == (other.pairs[0].*side).lexically_normal();
    };
    if (best.rank() != other.rank() || is_same(&FilePair::image) == is_same(&FilePair::mask))
      return;
    const auto side = is_same(&FilePair::image) ? &Part::masks : &Part::images;
    throw DataError(
        "{} has both {} and {}: write data.images and data.masks yourself, and run `starfeed "
        "check`.",
        folder_.string(), best.part.*side, other.part.*side);
  }

  void add_classes(const std::vector<FileSet>& sets, Trial& best) {
    const fs::path home = fs::path(best.part.masks).parent_path();
    for (const char* table : {"classes.csv", "classes.json"}) {
      if (std::error_code error; fs::exists(folder_ / home / table, error))
        best.part.classes = home / table;
    }
    if (best.pairs[0].format == AnnotationFormat::kMatlab && best.part.classes.empty()) {
      const auto has_classes = [](const FilePair* pair) {
        return Problems(Problems::Mode::kCollect).attempt([&] {
          read_array(pair->mask, {.role = ReadRequest::Role::kClasses, .with_values = false});
        });
      };
      if (std::ranges::all_of(samples_of(best.pairs), has_classes))
        best.part.classes = best.part.masks;
    }
    for (const FileSet& set : sets) {
      if (!best.part.classes.empty() || best.pairs[0].format) return;
      if (role_by_name(set.pattern) != Role::kClasses || set.pattern == best.part.masks) continue;
      std::optional<Trial> trial = attempt({best.part.images, best.part.masks, set.pattern});
      if (trial && trial->merit() >= best.merit()) best = std::move(*trial);
    }
  }

  fs::path folder_;
  const std::vector<FoundFile>& files_;
  PairJudge judge_;
};

void tell_of_the_rest(const fs::path& folder, const std::vector<FoundFile>& files,
                      std::span<const Trial> used) {
  std::set<fs::path> taken;
  for (const Trial& trial : used) {
    for (const FilePair& pair : trial.pairs) {
      for (const fs::path& path : {pair.image, pair.mask, pair.classes})
        taken.insert(Location(path.lexically_normal()).container);
    }
  }
  std::vector<fs::path> rest;
  int64_t for_testing = 0;
  for (const FoundFile& file : files) {
    const fs::path path = Location((folder / file.path).lexically_normal()).container;
    if (taken.contains(path) || taken.contains(path.parent_path())) continue;
    if (file.split == NamedSplit::kTest) {
      ++for_testing;
    } else {
      rest.push_back(file.path);
    }
  }
  if (for_testing > 0)
    spdlog::info("{} for testing stay unused: to score on them, add data.test",
                 count_of(for_testing, "file"));
  if (rest.empty()) return;
  spdlog::warn(
      "using only {} with {}, and leaving out {} such as {}: to use more, add data.sources",
      printable(used[0].part.images), printable(used[0].part.masks),
      count_of(std::ssize(rest), "file"), printable(rest[0].string()));
}

}  // namespace

std::string as_config_pattern(const std::string& glob) {
  std::string plain;
  for (size_t at = 0; at < glob.size(); ++at) {
    if (glob[at] == '*' || glob[at] == '[') return glob;
    plain += glob[glob[at] == '\\' ? ++at : at];
  }
  return plain;
}

FolderLayout find_layout(const fs::path& folder) {
  if (const std::optional<Part> part = cell_tracking_challenge(folder)) return {*part, {}};
  for (const Listed& inner : list_folder(folder).folders) {
    if (const std::optional<Part> part = cell_tracking_challenge(inner.path)) {
      spdlog::info("using only {}", printable(inner.path.string()));
      const std::string start = escaped_for_glob(inner.name.string()) + "/";
      return {{start + part->images, start + part->masks}, {}};
    }
  }
  const fs::path root = fs::absolute(folder).lexically_normal();
  const FoundFiles found = find_all_below(root);
  Search search(root, found.all);
  std::vector<Trial> used;
  for (const NamedSplit split :
       {NamedSplit::kTrain, NamedSplit::kNone, NamedSplit::kValidation, NamedSplit::kTest}) {
    std::optional<Trial> best = search.best_of(split);
    if (!best) continue;
    used.push_back(std::move(*best));
    const bool trains = split == NamedSplit::kTrain || split == NamedSplit::kNone;
    best = trains ? search.best_of(NamedSplit::kValidation) : std::nullopt;
    if (best) used.push_back(std::move(*best));
    tell_of_the_rest(root, found.all, used);
    return {used[0].part, used.size() > 1 ? std::optional(used[1].part) : std::nullopt};
  }
  explain_cellpose_sessions(found.unread);
  explain_unread(found.unread);
  if (search.first_problem) throw Error(*search.first_problem);
  throw DataError(
      "{} has no one layout that is known, as no image and mask in it have one name and size: give "
      "them the same name in images/ and masks/, or end the masks' names in _masks. Or write "
      "data.images and data.masks yourself, and run `starfeed check`.",
      folder.string());
}

}  // namespace starfeed
