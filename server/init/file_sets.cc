#include "server/init/file_sets.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "server/common/errors.h"
#include "server/formats/readers.h"
#include "server/init/pair_fit.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepest = 6;
constexpr size_t kMostFiles = 500'000;
constexpr size_t kMostSets = 40;

// nnU-Net's test folders end in "Ts".
std::vector<NamedSplit> splits_named(const std::string& name) {
  const auto word = [](const std::string& words) {
    return "(?i)(?:^|[^a-z])(?:" + words + ")(?:$|[^a-z])";
  };
  static const std::array<RE2, 3> kWords{word("train|training"), word("val|valid|validation"),
                                         word("test|testing|imagesTs|labelsTs")};
  std::vector<NamedSplit> named;
  for (size_t i = 0; i < kWords.size(); ++i) {
    if (RE2::PartialMatch(name, kWords[i])) named.push_back(static_cast<NamedSplit>(i + 1));
  }
  return named;
}

// As "test_images" has, and "test_compound" has not.
bool has_only_split_words(const std::string& name) {
  static const RE2 kWords(
      "(?i)(?:train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?|data|sets?|split|fold|stage|part|"
      "final|ts|npz|"
      "images?|imgs?|raw|masks?|labels?|gt|annotations?|instances|coco|json|h5|hdf5|[^a-z])+");
  return RE2::FullMatch(name, kWords);
}

// A word such as "test" may also be part of an experiment's name. So a name with other words marks
// a split only beside one that marks another split. A name with two, such as "train_val", marks
// none.
void assign_splits(std::vector<FoundFile>& files) {
  const auto for_each_name = [&](const auto& visit) {
    for (FoundFile& file : files) {
      // Among many files, "train" may be part of a specimen's name.
      const bool is_whole_split = file.format == AnnotationFormat::kCoco || !file.data_set.empty();
      fs::path folder;
      for (const fs::path& part : is_whole_split ? file.path : file.path.parent_path()) {
        if (const auto splits = splits_named(part); !splits.empty())
          visit(file, folder, part, splits);
        folder /= part;
      }
    }
  };
  std::map<fs::path, std::set<NamedSplit>> within;
  for_each_name([&](FoundFile& /*file*/, const fs::path& folder, const fs::path& /*name*/,
                    const auto& splits) { within[folder].insert(splits.begin(), splits.end()); });
  for_each_name(
      [&](FoundFile& file, const fs::path& folder, const fs::path& name, const auto& splits) {
        if (splits.size() > 1 || (within[folder].size() == 1 && !has_only_split_words(name)))
          return;
        file.split = splits[0];
        file.split_names.insert(name);
      });
}

class Walker {
 public:
  explicit Walker(fs::path root) : root_(std::move(root)) {}

  void walk(const fs::path& folder, int depth) {
    if (depth > kDeepest) return;
    if (visited_.size() + found.all.size() > kMostFiles) {
      throw DataError("{} has over {} files: name the folder within it that holds the data.",
                      root_.string(), kMostFiles);
    }
    const Listing listing = list_folder(root_ / folder);
    const auto append = [](auto& to, const auto& more) {
      to.insert(to.end(), more.begin(), more.end());
    };
    append(found.unread.cellpose_sessions, listing.cellpose_sessions);
    append(found.unread.unread, listing.unread);
    append(found.unread.other_files, listing.other_files);
    for (const Listed& file : annotations_in(listing)) add({folder / file.name, "", file.format});
    for (const Listed& file : listing.files) add_array(folder / file.name, depth);
    for (const Listed& inner : listing.folders) {
      std::error_code error;
      if (visited_.insert(is_remote(root_) ? inner.path : fs::canonical(inner.path, error)).second)
        walk(folder / inner.name, depth + 1);
    }
  }

  FoundFiles found;

 private:
  void add(FoundFile file) { found.all.push_back(std::move(file)); }

  void add_array(const fs::path& path, int depth) {
    if (Location(path.string() + ":").inside == ":") {
      const std::vector<std::string> names = arrays_in(root_ / path);
      for (const std::string& name : names) add({path, fmt::format(":{}", name)});
      if (names.empty()) add({path});
      return;
    }
    if (!is_folder(root_ / path)) return add({path});
    try {
      read_array(root_ / path, {.with_values = false});
    } catch (const DataError&) {
      if (!is_file(root_ / path / ".zarray")) return walk(path, depth + 1);  // A group.
    }
    add({path});
    for (const char* labels : {"labels", "0/labels"}) {
      if (is_folder(root_ / path / labels)) walk(path / labels, depth + 1);
    }
  }

  fs::path root_;
  std::set<fs::path> visited_;  // Links may lead back.
};

struct Glob {
  std::string text;
  int complexity;
};

// One file's own name is no pattern, unless `may_stand_alone`.
std::vector<Glob> globs_for_name(const std::string& name, bool may_stand_alone) {
  const size_t dot = name.rfind('.', name.size() - (lower_case(name).ends_with(".gz") ? 4 : 1));
  if (dot == std::string::npos) return {{escaped_for_glob(name), 0}, {"*", 2}};
  const std::string extension = escaped_for_glob(name.substr(dot));
  std::vector<Glob> globs{{fmt::format("*{}", extension), 1}};
  const size_t suffix =
      name.find_last_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", dot - 1);
  if (suffix != std::string::npos && suffix + 1 < dot)
    globs.push_back({std::string("*") += escaped_for_glob(name.substr(
                         suffix + (std::isdigit(static_cast<uint8_t>(name[suffix])) != 0 ? 1 : 0))),
                     2});
  if (const size_t prefix = name.find_first_of("0123456789_- "); prefix > 0 && prefix < dot)
    globs.push_back({escaped_for_glob(name.substr(0, prefix)) + "*" + extension, 2});
  if (may_stand_alone) globs.push_back({escaped_for_glob(name), 3});
  return globs;
}

std::vector<Glob> globs_for(const FoundFile& file) {
  std::vector<Glob> globs{{"", 0}};
  const auto extended = [&](const std::vector<Glob>& parts) {
    std::vector<Glob> longer;
    for (const Glob& start : globs) {
      for (const Glob& part : parts) {
        longer.push_back({fs::path(start.text) / part.text, start.complexity + part.complexity});
      }
    }
    return longer;
  };
  const bool is_in_zarr = Location(file.path).inside.starts_with('/');
  for (const fs::path& folder : file.path.parent_path()) {
    std::vector<Glob> parts{
        {escaped_for_glob(folder.string()), folder.extension() == ".zarr" ? 2 : 0}};
    if (!file.split_names.contains(folder))
      parts.push_back({folder.extension() == ".zarr" ? "*.zarr" : "*", 1});
    globs = extended(parts);
  }
  const std::string name = file.path.filename();
  std::vector<Glob> names =
      globs_for_name(name, file.path.has_parent_path() || file.format || !file.data_set.empty());
  if (file.split_names.contains(name)) names = {{escaped_for_glob(name), 1}};
  std::vector<Glob> all = extended(names);
  // Any two single files would pair.
  std::erase_if(all, [&](const Glob& glob) {
    return glob.text.find('*') == std::string::npos && !is_in_zarr && file.data_set.empty() &&
           file.format != AnnotationFormat::kCoco;
  });
  for (Glob& glob : all) glob.text += file.data_set;
  if (is_in_zarr || !file.data_set.empty() || file.format == AnnotationFormat::kCoco) return all;
  for (const Glob& folder : globs)
    all.push_back({folder.text.empty() ? "." : folder.text, folder.complexity});
  return all;
}

// "RoiSet.zip" and "roiset.zip" give "[Rr]oi[Ss]et.zip".
std::string in_any_case(const std::set<std::string>& spellings) {
  std::string text;
  for (size_t i = 0; i < spellings.begin()->size(); ++i) {
    std::set<char> letters;
    for (const std::string& spelling : spellings) letters.insert(spelling[i]);
    const std::string choices(letters.begin(), letters.end());
    text += choices.size() == 1 ? choices : fmt::format("[{}]", choices);
  }
  return text;
}

}  // namespace

FoundFiles find_all_below(const fs::path& folder) {
  Walker walker(folder);
  walker.walk({}, 0);
  assign_splits(walker.found.all);
  return std::move(walker.found);
}

std::vector<FileSet> file_sets(const FileList& files) {
  std::map<std::string, std::pair<FileSet, std::set<std::string>>> by_glob;
  for (const FoundFile* file : files) {
    for (const Glob& glob : globs_for(*file)) {
      auto& [set, spellings] = by_glob[lower_case(glob.text)];
      if (set.files.empty() || set.files.back() != file) set.files.push_back(file);
      set.complexity = glob.complexity;
      spellings.insert(glob.text);
    }
  }
  std::vector<FileSet> all;
  for (auto& entry : by_glob) {
    auto& [set, spellings] = entry.second;
    set.pattern = in_any_case(spellings);
    all.push_back(std::move(set));
  }
  // One COCO file is worth as many as it lists.
  const auto rank = [](const FileSet& set) {
    const bool is_coco = set.files[0]->format == AnnotationFormat::kCoco;
    return std::tuple(!is_coco, -std::ssize(set.files), set.complexity, set.pattern.size());
  };
  std::ranges::stable_sort(all, {}, rank);
  std::vector<FileSet> kept;
  std::set<FileList> seen;
  // Many sets of unlabelled images must not crowd out a few masks.
  std::array<size_t, 2> counts{};
  for (FileSet& set : all) {
    const bool has_labels = set.files[0]->format || role_by_name(set.pattern) == Role::kMask;
    size_t& count = counts[has_labels || set.complexity == 0 ? 1 : 0];
    if (count == kMostSets || !seen.insert(set.files).second) continue;
    ++count;
    kept.push_back(std::move(set));
  }
  return kept;
}

}  // namespace starfeed
