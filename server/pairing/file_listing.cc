#include "server/pairing/file_listing.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "server/common/errors.h"
#include "server/formats/raw_array.h"
#include "server/formats/readers.h"
#include "server/pairing/guesses.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

// Cellpose keeps its session in a pickle whose name a mask could have too.
bool is_cellpose_session(const fs::path& file) {
  if (!file.filename().string().ends_with("_seg.npy")) return false;
  try {
    return npy_has_objects(file);
  } catch (const DataError&) {
    return false;  // It is refused when it is read.
  }
}

bool is_hidden(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

bool is_side_file(const fs::path& path) {
  constexpr std::string_view kEndings[] = {"_flows", "_outlines", "_cp_output", "_cellprob",
                                           "_thumb", "-thumb",    "thumbnail"};
  const std::string stem = lower_case(path.stem().string());
  return path.stem().string().ends_with("_dP") ||
         std::any_of(std::begin(kEndings), std::end(kEndings),
                     [&](auto ending) { return stem.ends_with(ending); });
}

bool is_other_image(const fs::path& file) {
  constexpr std::string_view kFormats[] = {
      ".gif",  ".webp",   ".jp2", ".czi", ".nd2", ".lif", ".lsm", ".ndpi", ".ims", ".dv",  ".oib",
      ".n5",   ".qptiff", ".stk", ".vsi", ".oir", ".oif", ".scn", ".mrxs", ".zvi", ".ics", ".dcm",
      ".nrrd", ".mha",    ".dm3", ".dm4", ".pgm", ".ppm", ".jxl", ".psd",  ".flex"};
  return std::count(std::begin(kFormats), std::end(kFormats),
                    lower_case(file.extension().string())) > 0;
}

std::string in_shell_quotes(const std::string& text) {
  std::string result = "'";
  for (const char letter : text) result += letter == '\'' ? "'\\''" : std::string(1, letter);
  return result + "'";
}

// For all files in that folder that end alike.
std::string convert_command(const fs::path& file, std::string_view ending) {
  const std::string folder = in_shell_quotes(normal_path(file).parent_path());
  return fmt::format("python -m starfeed.convert {0}/*{1} -o {0}", folder, ending);
}

std::string remedy_for(const fs::path& file) {
  const std::string extension = lower_case(file.extension().string());
  if (extension != ".nd2" && extension != ".czi" && extension != ".lif")
    return "save them as TIFF, or convert them with starfeed.write_dataset";
  return "convert them with `" + convert_command(file, file.extension().string()) + "`";
}

// A file that has been converted stays beside its copy, which may be one of several.
void drop_converted(Listing& listing, std::vector<fs::path>& others) {
  std::set<fs::path> copies;
  for (const Listed& file : listing.files) {
    const std::string stem = file.path.parent_path() / without_extension(file.path);
    if (!is_rare_format(file.path)) copies.insert({stem, stem.substr(0, stem.rfind("_series"))});
  }
  const auto has_copy = [&](const fs::path& file) {
    return copies.contains(file.parent_path() / without_extension(file));
  };
  std::erase_if(others, has_copy);
  std::erase_if(listing.files, [&](const Listed& file) {
    return is_rare_format(file.path) && has_copy(file.path);
  });
}

// The parts of `path` that wildcards matched, and for an array the part that is its container.
Listed named(const fs::path& path, fs::path glob_text, bool is_array) {
  const fs::path container = is_array ? Location(path).container : fs::path();
  Listed listed{path, {}, {}};
  const auto prepend = [](const fs::path& part, fs::path& to) {
    to = to.empty() ? part : part / to;
  };
  for (fs::path rest = path; rest.has_relative_path();
       rest = rest.parent_path(), glob_text = glob_text.parent_path()) {
    if (rest != container && !has_wildcard(glob_text.filename().native())) continue;
    prepend(rest.filename(), listed.name);
    prepend(rest == container ? without_extension(rest) : rest.filename(), listed.stem);
  }
  return listed;
}

class Lister {
 public:
  // `data_set` follows each HDF5 file.
  explicit Lister(std::string data_set = "") : data_set_(std::move(data_set)) {}

  bool is_array(const fs::path& path) const {
    return is_folder(path) ? is_zarr(path)
                           : is_array_name(path) || (is_matlab_name(path) && !data_set_.empty());
  }

  std::vector<fs::path> looked_at(std::vector<fs::path> paths) const {
    ask_ahead(paths,
              [&](const fs::path& path) { return is_guess_in_place(path) || is_array(path); });
    return paths;
  }

  bool skips(const fs::path& path) {
    if (is_hidden(path)) return true;
    if (is_guess_in_place(path)) {
      listing.guesses.push_back(path);
      return true;
    }
    if (is_cellpose_session(path)) {
      listing.cellpose_sessions.push_back(path);
    } else if (!is_side_file(path)) {
      return false;
    }
    side_files.push_back(path);
    return true;
  }

  void add(Listed listed) {
    if (is_array(listed.path)) {
      listed.path += data_set_;
      listing.files.push_back(std::move(listed));
    } else if (is_folder(listed.path)) {
      listing.folders.push_back(std::move(listed));
    } else if (is_other_image(listed.path)) {
      others.push_back(listed.path);
    } else {
      listing.other_files.push_back(std::move(listed));
    }
  }

  void add_contents(const fs::path& folder, const fs::path& name, bool with_folders) {
    for (const fs::path& path : looked_at(entries_of(folder))) {
      const bool array = is_array(path);
      if (skips(path) || (!array && !with_folders && is_folder(path))) continue;
      add({path, name / path.filename(),
           name / (array ? without_extension(path) : path.filename())});
    }
  }

  Listing listing;
  std::vector<fs::path> side_files;
  std::vector<fs::path> others;  // Images in formats that are not read.

 private:
  std::string data_set_;
};

}  // namespace

bool is_zarr(const fs::path& folder) {
  const auto has = [&](const char* name) { return is_file(folder / name); };
  return folder.extension() == ".zarr" ||
         std::ranges::any_of(std::array{"zarr.json", ".zarray", ".zattrs", ".zgroup"}, has);
}

fs::path without_extension(const fs::path& name) {
  const fs::path stem =
      lower_case(name.extension().string()) == ".gz" ? name.stem().stem() : name.stem();
  return lower_case(stem.extension().string()) == ".ome" ? stem.stem() : stem;
}

void explain_cellpose_sessions(const Listing& listing) {
  if (!listing.cellpose_sessions.empty()) explain_cellpose_session(listing.cellpose_sessions[0]);
}

void explain_cellpose_session(const fs::path& file) {
  throw DataError(
      "{} is a session of Cellpose's: a pickle, which could run code. Take the masks out safely "
      "with `{}`, or save them in Cellpose, with File > Save masks as PNG/tif.",
      file.string(), convert_command(file, "_seg.npy"));
}

std::vector<Listed> annotations_in(const Listing& listing) {
  std::vector<Listed> found;
  for (const auto* entries : {&listing.other_files, &listing.folders}) {
    std::vector<fs::path> paths(entries->size());
    std::ranges::transform(*entries, paths.begin(), &Listed::path);
    ask_ahead(paths, annotation_format);
    for (Listed entry : *entries) {
      entry.format = annotation_format(entry.path);
      if (!entry.format) continue;
      // Some tools keep the image's extension, and some start with the ROI Manager's own name.
      fs::path stem = entry.name.filename();
      if (entries == &listing.other_files) stem = without_extension(stem);
      if (is_array_name(stem) || is_other_image(stem)) stem = without_extension(stem);
      if (stem.string().size() > 7 && lower_case(stem.string()).starts_with("roiset"))
        stem =
            stem.string().substr(std::isalnum(static_cast<uint8_t>(stem.string()[6])) != 0 ? 6 : 7);
      // As `predict` names them.
      if (const std::string text = stem; text.ends_with("_rois"))
        stem = text.substr(0, text.rfind('_'));
      entry.stem = entry.name.parent_path() / stem;
      found.push_back(std::move(entry));
    }
  }
  return found;
}

void explain_unread(const Listing& listing) {
  if (listing.unread.empty()) return;
  throw DataError("{} is in a format that is not read: to use such files, {}.",
                  listing.unread[0].string(), remedy_for(listing.unread[0]));
}

Listing list_folder(const fs::path& folder) {
  Lister lister;
  lister.add_contents(folder, {}, true);
  drop_converted(lister.listing, lister.others);
  lister.listing.unread = lister.others;
  return lister.listing;
}

Listing list_files(const FilePattern& pattern) {
  const Location location(pattern.pattern);
  const bool in_hdf5 = location.inside.starts_with(':');
  fs::path text = in_hdf5 ? location.container : fs::path(pattern.pattern);
  if (!text.has_filename()) text = text.parent_path();
  fs::path path = pattern.folder / text;
  if (is_remote(path)) path = normal_path(path / "").parent_path();  // Stores do not know ".".
  Lister lister(in_hdf5 ? location.inside : "");
  Listing& listing = lister.listing;
  if (is_folder(path) && !lister.is_array(path)) {
    lister.add_contents(path, {}, true);
    listing.is_whole_folder = true;
  } else if (path_exists(path)) {
    lister.add(named(path, {}, true));
    listing.is_one_file = true;
  } else if (has_wildcard(text.native())) {
    for (const fs::path& match : lister.looked_at(matches_of(pattern.folder, text))) {
      const Listed listed = named(match, text, lister.is_array(match) || !is_folder(match));
      if (std::any_of(listed.name.begin(), listed.name.end(),
                      [](const fs::path& part) { return part == "__MACOSX"; }) ||
          lister.skips(match))
        continue;
      lister.add(listed);
      if (!lister.is_array(match) && is_folder(match))
        lister.add_contents(match, listed.name, false);
    }
  } else if (is_remote(path) && !is_on_s3(path) && !path.has_extension()) {
    refuse_to_list(path);
  } else {
    std::error_code error;
    const bool is_forbidden = !is_remote(path) && !fs::exists(path, error) && error;
    throw DataError("{} {}: correct {}.", normal_path(path).string(),
                    is_forbidden ? "cannot be read (" + error.message() + ")" : "does not exist",
                    pattern.key);
  }

  if (!listing.guesses.empty() && pattern.key.ends_with("masks")) {
    spdlog::info("{}: skipping {} with a model's uncorrected guesses, such as {}", pattern.key,
                 count_of(std::ssize(listing.guesses), "file"),
                 printable(listing.guesses[0].string()));
  }
  if (!lister.side_files.empty()) {
    spdlog::info("{}: skipping {} such as {}", pattern.key,
                 count_of(std::ssize(lister.side_files), "side file"),
                 printable(lister.side_files[0].string()));
  }
  drop_converted(listing, lister.others);
  listing.unread = lister.others;
  if (listing.files.empty()) explain_unread(listing);
  if (!lister.others.empty()) {
    spdlog::warn("{}: leaving out {} such as {}: to use them, {}", pattern.key,
                 count_of(std::ssize(lister.others), "file"), printable(lister.others[0].string()),
                 printable(remedy_for(lister.others[0])));
  }
  return listing;
}

}  // namespace starfeed
