#include "server/data/pairing.h"

#include <glob.h>
#include <spdlog/spdlog.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "server/common/errors.h"
#include "server/data/class_table.h"
#include "server/data/raw_array.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWildcards = "*?[";

std::vector<fs::path> list_folder(const FilePattern& pattern, const fs::path& folder) {
  std::error_code error;
  std::vector<fs::path> files;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    files.push_back(entry->path());
  }
  if (error) {
    throw DataError("{} cannot be listed ({}): check {} and the folder's permissions.",
                    folder.string(), error.message(), pattern.key);
  }
  return files;
}

std::vector<fs::path> expand_glob(const FilePattern& pattern) {
  std::string escaped;
  for (const char letter : pattern.folder.string()) {
    if (letter == '\\' || kWildcards.find(letter) != std::string::npos) escaped += '\\';
    escaped += letter;
  }
  glob_t found{};
  // A folder that cannot be read would otherwise just be missing from the data.
  const int status = glob((fs::path(escaped) / pattern.pattern).c_str(), 0,
                          [](const char*, int error) { return error == EACCES ? 1 : 0; }, &found);
  std::vector<fs::path> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (status == GLOB_ABORTED) {
    throw DataError("{} ({}) leads to a folder that cannot be listed: check its permissions.",
                    pattern.path().string(), pattern.key);
  }
  return matches;
}

bool looks_like_other_image(const fs::path& file) {
  constexpr std::string_view kFormats[] = {".jpg", ".jpeg", ".bmp", ".npy", ".h5",  ".hdf5",
                                           ".czi", ".nd2",  ".lif", ".lsm", ".zarr"};
  const std::string extension = lower_case(file.extension().string());
  return std::find(std::begin(kFormats), std::end(kFormats), extension) != std::end(kFormats);
}

std::vector<fs::path> list_images(const FilePattern& pattern) {
  const fs::path path = pattern.path();
  std::error_code error;
  std::vector<fs::path> entries;
  if (fs::is_directory(path, error)) {
    entries = list_folder(pattern, path);
  } else if (fs::exists(path, error)) {
    entries = {path};
  } else if (pattern.pattern.find_first_of(kWildcards) != std::string::npos) {
    entries = expand_glob(pattern);
  } else {
    throw DataError("{} {}: correct {}.", fs::absolute(path).lexically_normal().string(),
                    error ? "cannot be read (" + error.message() + ")" : "does not exist",
                    pattern.key);
  }
  std::erase_if(entries, [](const fs::path& p) { return p.filename().string().starts_with('.'); });
  std::sort(entries.begin(), entries.end());
  const auto others = std::count_if(entries.begin(), entries.end(), looks_like_other_image);
  if (others > 0) {
    const fs::path& example = *std::find_if(entries.begin(), entries.end(), looks_like_other_image);
    spdlog::warn("{}: leaving out {} such as {}: only TIFF and PNG are read", pattern.key,
                 count_of(others, "file"), printable(example.string()));
  }
  std::erase_if(entries, [](const fs::path& entry) { return !is_image_file(entry); });
  if (entries.empty()) {
    throw DataError(
        "{} has no TIFF or PNG file: point {} at the folder that holds the files, or "
        "at a glob such as 'plates/*/images/*.tif'.",
        path.string(), pattern.key);
  }
  return entries;
}

// The folders of `file` that wildcards matched, and its own name.
fs::path varying_part(const FilePattern& pattern, const fs::path& file) {
  fs::path name = file.filename();
  std::error_code error;
  if (fs::exists(pattern.path(), error)) return name;
  fs::path folder = file.parent_path();
  for (fs::path rest = fs::path(pattern.pattern).parent_path(); rest.has_relative_path();
       rest = rest.parent_path(), folder = folder.parent_path()) {
    if (rest.filename().string().find_first_of(kWildcards) != std::string::npos) {
      name = folder.filename() / name;
    }
  }
  return name;
}

struct Named {
  fs::path name;
  fs::path file;
};
using ByStem = std::map<std::string, Named>;

ByStem by_stem(const FilePattern& pattern) {
  ByStem files;
  for (const fs::path& file : list_images(pattern)) {
    const fs::path name = varying_part(pattern, file);
    const auto [known, added] =
        files.try_emplace(fs::path(name).replace_extension().string(), Named{name, file});
    if (!added) {
      throw DataError("{} and {} have the same name: remove one, or narrow {} with a glob.",
                      known->second.file.string(), file.string(), pattern.key);
    }
  }
  return files;
}

void refuse_unpaired(const ByStem& files, const ByStem& partners, std::string_view partner_kind,
                     const FilePattern& partner_pattern) {
  const auto alone = [&](const auto& entry) { return !partners.contains(entry.first); };
  const auto first = std::find_if(files.begin(), files.end(), alone);
  if (first == files.end()) return;
  const auto more = std::count_if(files.begin(), files.end(), alone) - 1;
  throw DataError("{} has no {} named {}.tif or .png in {}{}: add one, or remove the file.",
                  first->second.file.string(), partner_kind, first->first,
                  partner_pattern.path().string(),
                  more > 0 ? fmt::format(" (and {} more have none)", more) : "");
}

std::vector<FilePair> pair_up(const PairPatterns& patterns) {
  const ByStem images = by_stem(patterns.images);
  const ByStem masks = by_stem(patterns.masks);
  refuse_unpaired(images, masks, "mask", patterns.masks);
  const bool has_class_images = patterns.classes && !is_class_table(patterns.classes->path());
  const ByStem classes = has_class_images ? by_stem(*patterns.classes) : ByStem();
  if (has_class_images) refuse_unpaired(images, classes, "class image", *patterns.classes);
  std::vector<FilePair> pairs;
  for (const auto& [stem, image] : images) {
    const fs::path& mask = masks.at(stem).file;
    if (std::error_code error; fs::equivalent(image.file, mask, error)) {
      throw DataError("{} would be its own mask: point {} and {} at different files.",
                      mask.string(), patterns.images.key, patterns.masks.key);
    }
    pairs.push_back({image.name.string(), image.file, mask});
    if (patterns.classes) {
      pairs.back().classes = has_class_images ? classes.at(stem).file : patterns.classes->path();
    }
  }
  // A glob or a single file may well pick some of the images on purpose; a folder does not.
  std::error_code error;
  if (fs::is_directory(patterns.images.path(), error)) {
    refuse_unpaired(masks, images, "image", patterns.images);
  }
  return pairs;
}

// Holds out the files whose names hash lowest, so that a new file moves at most one old one.
void hold_out(const DataConfig& config, SplitFiles& files) {
  if (files.train.size() < 2) {
    throw ConfigError(
        "data.validation would leave no image for training, as there is only one: "
        "remove the key, or add images.");
  }
  const int64_t total = std::ssize(files.train);
  const int64_t count = std::clamp<int64_t>(
      std::llround(config.validation_share * static_cast<double>(total)), 1, total - 1);
  const auto rank = [&](const FilePair& pair) {
    return std::pair(XXH3_64bits_withSeed(pair.name.data(), pair.name.size(), config.split_seed),
                     std::string_view(pair.name));
  };
  std::sort(files.train.begin(), files.train.end(),
            [&](const FilePair& a, const FilePair& b) { return rank(a) > rank(b); });
  files.validation.assign(files.train.end() - count, files.train.end());
  files.train.resize(total - count);
}

}  // namespace

SplitFiles find_files(const DataConfig& config) {
  SplitFiles files{pair_up(config), {}};
  if (config.validation_files) files.validation = pair_up(*config.validation_files);
  if (config.validation_share > 0) hold_out(config, files);
  for (std::vector<FilePair>* pairs : {&files.train, &files.validation}) {
    std::sort(pairs->begin(), pairs->end(),
              [](const FilePair& a, const FilePair& b) { return a.name < b.name; });
  }
  return files;
}

}  // namespace starfeed
