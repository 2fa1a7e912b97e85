#include "server/pairing/pairing.h"

#include <re2/re2.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>

#include "server/formats/readers.h"
#include "server/pairing/coco_index.h"
#include "server/pairing/file_listing.h"
#include "server/pairing/name_affixes.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using Files = std::vector<Listed>;

[[noreturn]] void refuse_empty(const FilePattern& pattern) {
  throw DataError(
      "{} has no image file{}: point {} at the folder that holds the files, or "
      "at a glob such as 'plates/*/images/*.tif'.",
      pattern.path().string(),
      pattern.key.ends_with("masks") ? ", and no outlines as GeoJSON, ImageJ's ROIs, COCO's "
                                       "instances, Labkit's or ImageScope's"
                                     : "",
      pattern.key);
}

// The same for every path to a file. Some network disks repeat inode numbers, so it has more.
std::string identity(const Listed& file) {
  const Location location(file.path);
  struct stat status {};
  if (stat(location.container.c_str(), &status) != 0) return file.path;
  return fmt::format("{} {} {} {}.{} {}", status.st_dev, status.st_ino, status.st_size,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec,
                     fs::path(location.inside).lexically_normal().string());
}

// Where two keys reach the same files, as in one folder for all, names tell them apart.
void take_out(Files& partners, Role role, Files& all) {
  if (partners.empty()) return;
  std::set<std::string> shared;
  for (const Listed& file : all) shared.insert(identity(file));
  const auto is_shared = [&](const Listed& file) { return shared.contains(identity(file)); };
  if (std::none_of(partners.begin(), partners.end(), is_shared)) return;
  // Beside label_free_masks.tif, label_free.tif is an image.
  std::set<std::string> annotated;
  for (const Listed& file : partners) {
    if (is_named_as(role, file.stem.filename()))
      annotated.insert(pairing_key(file.stem, role, Likeness::kPartnerAffix));
  }
  const auto unmarked = [&](const Listed& file) {
    return !is_named_as(role, file.stem.filename()) ||
           annotated.contains(pairing_key(file.stem, role, Likeness::kAnyCase));
  };
  if (!std::all_of(partners.begin(), partners.end(), unmarked)) std::erase_if(partners, unmarked);
  shared.clear();
  for (const Listed& file : partners) shared.insert(identity(file));
  std::erase_if(all, is_shared);
}

// Each image's partner, or null. A closer likeness of the names goes first.
std::vector<const Listed*> match(const Files& images, const Files& partners, Role role,
                                 Problems& problems) {
  std::vector<const Listed*> found(images.size());
  std::vector<bool> settled(images.size());
  std::vector<bool> taken(partners.size());
  for (const Likeness likeness :
       {Likeness::kExact, Likeness::kAnyCase, Likeness::kPartnerAffix, Likeness::kAnyAffix}) {
    std::map<std::string, std::array<std::vector<size_t>, 2>> groups;
    for (size_t i = 0; i < images.size(); ++i) {
      if (!settled[i]) groups[pairing_key(images[i].stem, Role::kImage, likeness)][0].push_back(i);
    }
    for (size_t i = 0; i < partners.size(); ++i) {
      if (!taken[i]) groups[pairing_key(partners[i].stem, role, likeness)][1].push_back(i);
    }
    for (const auto& entry : groups) {
      const auto& [ours, theirs] = entry.second;
      if (ours.empty() || theirs.empty()) continue;
      for (const size_t i : ours) settled[i] = true;
      for (const size_t i : theirs) taken[i] = true;
      for (const size_t i : ours) found[i] = &partners[theirs[0]];
      if (ours.size() == 1 && theirs.size() == 1) continue;
      const Files& files = ours.size() > 1 ? images : partners;
      const std::vector<size_t>& twins = ours.size() > 1 ? ours : theirs;
      problems.report(
          DataError("{} and {} have the same name, as far as pairing goes: remove one, or narrow "
                    "the key with a glob.",
                    files[twins[0]].path.string(), files[twins[1]].path.string()));
    }
  }
  return found;
}

// Gives the images that are left the one partner whose name is theirs with any suffix. A partner
// belongs to the longest name that it starts with, and a number is never cut.
void match_by_suffix(const Files& images, const Files& partners, Role role,
                     std::vector<const Listed*>& found, Problems& problems) {
  const std::set<const Listed*> taken(found.begin(), found.end());
  if (partners.empty() || !taken.contains(nullptr)) return;
  const auto split = [](const Listed& file, Role its_role) {
    return std::pair(pairing_key(file.stem.parent_path(), its_role, Likeness::kAnyAffix),
                     lower_case(file.stem.filename().string()));
  };
  std::map<std::string, std::set<size_t>> by_name;
  for (size_t i = 0; i < images.size(); ++i) {
    const auto [folder, name] = split(images[i], Role::kImage);
    const std::string bare = pairing_key(name, Role::kImage, Likeness::kAnyAffix);
    by_name[folder + name].insert(i);
    by_name[folder + bare.substr(0, bare.size() - 1)].insert(i);
  }
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  std::map<size_t, std::vector<const Listed*>> candidates;
  for (const Listed& partner : partners) {
    const auto [folder, name] = split(partner, role);
    for (size_t length = name.size(); length > 0 && !taken.contains(&partner); --length) {
      const auto known = by_name.find(folder + name.substr(0, length));
      if (known == by_name.end() || (is_digit(name[length - 1]) && is_digit(name[length])))
        continue;
      if (const size_t i = *known->second.begin(); known->second.size() == 1 && found[i] == nullptr)
        candidates[i].push_back(&partner);
      break;
    }
  }
  for (const auto& [i, fitting] : candidates) {
    found[i] = fitting[0];
    if (fitting.size() == 1) continue;
    problems.report(DataError("{} and {} both fit {}: remove one, or narrow the key with a glob.",
                              fitting[0]->path.string(), fitting[1]->path.string(),
                              images[i].path.string()));
  }
  if (candidates.empty()) return;
  // Among files that pair by other rules, it is more likely a chance.
  const auto& [first, fitting] = *candidates.begin();
  spdlog::log(taken.size() > 1 ? spdlog::level::warn : spdlog::level::info,
              "pairing {} by a suffix that is not known, such as {} with {}",
              count_of(std::ssize(candidates), "file"), printable(fitting[0]->path.string()),
              printable(images[first].path.string()));
}

// The Cell Tracking Challenge calls the mask of one plane man_seg_T_Z. Those of a stack become one
// entry, named as a whole mask is. Returns the planes by that entry's path.
std::map<fs::path, std::map<int, fs::path>> gather_planes(Files& masks, const Files& images) {
  std::set<std::string> image_keys;  // A plane may also be an image of its own.
  for (const Listed& image : images)
    image_keys.insert(pairing_key(image.stem, Role::kImage, Likeness::kAnyAffix));
  constexpr std::string_view kStart = "man_seg_";
  std::map<fs::path, std::map<int, fs::path>> by_stem;
  std::map<fs::path, std::map<int, fs::path>> by_path;
  std::erase_if(masks, [&](const Listed& mask) {
    const std::string name = mask.stem.filename();
    const size_t end = name.rfind('_');
    if (!name.starts_with(kStart) || end < kStart.size()) return false;
    const std::string time = name.substr(kStart.size(), end - kStart.size());
    const auto z = parse_number<uint16_t>(std::string_view(name).substr(end + 1));
    if (!z || !parse_number<uint32_t>(time) ||
        image_keys.contains(pairing_key(mask.stem, Role::kMask, Likeness::kAnyAffix)))
      return false;
    by_stem[mask.stem.parent_path() / ("man_seg" + time)][*z] = mask.path;
    return true;
  });
  for (const auto& [stem, planes] : by_stem) {
    masks.push_back({planes.begin()->second, stem, stem});
    by_path[masks.back().path] = planes;
  }
  return by_path;
}

// A folder stands for the image of its name, or for the one image beside it.
Files named_by_folder(Files images, const Files& folders) {
  std::set<fs::path> stems;
  for (const Listed& folder : folders) stems.insert(folder.stem);
  for (Listed& image : images) {
    if (stems.contains(image.stem.parent_path())) image.stem = image.stem.parent_path();
  }
  return images;
}

void report_unpaired(const Listed& file, std::string_view partner, const FilePattern& pattern,
                     Problems& problems) {
  problems.report(
      DataError("{} has no {} named {} in {}: add one, or remove the file. If it has "
                "another name, rename it, or list the pairs in data.manifest.",
                file.path.string(), partner, file.stem.string(), pattern.path().string()));
}

void warn_of_subfolders(const Files& images, const Files& masks) {
  for (const Listed& folder : images) {
    const auto is_twin = [&](const Listed& other) { return other.name == folder.name; };
    if (std::none_of(masks.begin(), masks.end(), is_twin)) continue;
    spdlog::warn("subfolders such as {} are left out: to use them, add them to data.sources",
                 printable(folder.path.string()));
    return;
  }
}

bool none_found(const std::vector<const Listed*>& found) {
  return std::count(found.begin(), found.end(), nullptr) == std::ssize(found);
}

// As in set20/raw.tif and set20/RoiSet.zip, where only the folder's name differs.
void match_by_folder(const Files& images, const Files& masks, std::vector<const Listed*>& found) {
  const auto has_one_name = [](const Files& files) {
    return std::ranges::all_of(files, [&](const Listed& file) {
      return lower_case(file.stem.filename().string()) ==
             lower_case(files[0].stem.filename().string());
    });
  };
  if (!none_found(found) || !has_one_name(images) || !has_one_name(masks)) return;
  std::multimap<fs::path, const Listed*> by_folder;
  for (const Listed& mask : masks) {
    if (mask.stem.has_parent_path() || lower_case(mask.stem.string()) == "roiset")
      by_folder.emplace(mask.stem.parent_path(), &mask);
  }
  for (size_t i = 0; i < images.size(); ++i) {
    const fs::path folder = images[i].stem.parent_path();
    if (by_folder.count(folder) == 1) found[i] = by_folder.find(folder)->second;
  }
}

// Label images come first, as files of other kinds often lie beside them.
void take_annotations(const PairPatterns& patterns, Listing& images, Listing& masks) {
  std::set<std::string> image_ids;
  for (const Listed& image : images.files) image_ids.insert(identity(image));
  const auto is_mask = [&](const Listed& file) {
    return !image_ids.contains(identity(file)) || is_named_as(Role::kMask, file.stem.filename());
  };
  if (std::ranges::any_of(masks.files, is_mask)) return;
  std::set<std::string> stems;
  for (const Listed& image : images.files) stems.insert(image.stem.filename());
  if (std::ranges::any_of(masks.folders, [&](const Listed& folder) {
        return stems.contains(folder.name.filename()) && !list_folder(folder.path).files.empty();
      }))
    return;
  Files found = annotations_in(masks);
  if (found.empty()) return;
  const auto is_roi = [&](const Listed& file) {
    return lower_case(file.path.extension().string()) == ".roi";
  };
  if (masks.is_whole_folder && images.files.size() == 1 && found.size() > 1 &&
      std::ranges::all_of(found, is_roi)) {
    const Listed& image = images.files[0];
    found = {{patterns.masks.path(), image.name, image.stem, AnnotationFormat::kImageJ}};
  }
  // A glob that matches a folder also lists what is in it.
  std::set<fs::path> paths;
  for (const Listed& file : found) paths.insert(file.path);
  std::erase_if(found, [&](const Listed& file) { return paths.contains(file.path.parent_path()); });
  // Label images that lie among the images have been passed over for these.
  std::set<std::string> keys;
  for (const Listed& image : images.files)
    keys.insert(pairing_key(image.stem, Role::kImage, Likeness::kAnyCase));
  std::set<fs::path> outlined;
  for (const Listed& file : found) outlined.insert(file.stem);
  std::erase_if(images.files, [&](const Listed& file) {
    return is_named_as(Role::kMask, file.stem.filename()) && !outlined.contains(file.stem) &&
           keys.contains(pairing_key(file.stem, Role::kMask, Likeness::kPartnerAffix));
  });
  masks.files = std::move(found);
  masks.folders.clear();
}

// For each image, the outlines that lie among the label images and have its name, or an empty path.
std::vector<fs::path> outlines_beside(const Files& images, const Listing& masks) {
  std::vector<fs::path> paths(images.size());
  if (masks.files.empty() || masks.files[0].format) return paths;
  Files outlines = annotations_in(masks);
  std::erase_if(outlines, [](const Listed& file) {
    return file.format == AnnotationFormat::kCoco || file.format == AnnotationFormat::kMatlab;
  });
  if (outlines.empty()) return paths;
  for (Listed& file : outlines) {
    static const RE2 kEnding("(?i)[-_. ]?roi(s|set)?$");
    std::string stem = file.stem;
    RE2::Replace(&stem, kEnding, "");
    file.stem = stem;
  }
  Problems unused(Problems::Mode::kCollect);
  const std::vector<const Listed*> found = match(images, outlines, Role::kMask, unused);
  for (size_t i = 0; i < images.size(); ++i) {
    if (found[i] != nullptr) paths[i] = found[i]->path;
  }
  return paths;
}

// Stored configs may name folders in which such files lie among the data, without being any.
void drop_unpaired_rare_formats(Files& files, const Files& partners, Role role) {
  const auto is_rare = [](const Listed& file) { return is_rare_format(file.path); };
  if (std::ranges::all_of(files, is_rare) || std::ranges::none_of(files, is_rare)) return;
  Problems unused(Problems::Mode::kCollect);
  const Files& images = role == Role::kImage ? files : partners;
  const std::vector<const Listed*> found =
      match(images, role == Role::kImage ? partners : files, Role::kMask, unused);
  std::set<fs::path> paired;
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i] != nullptr) paired.insert({images[i].path, found[i]->path});
  }
  std::erase_if(files, [&](const Listed& file) {
    if (!is_rare(file) || paired.contains(file.path)) return false;
    spdlog::warn("leaving out {}, which pairs with no file", printable(file.path.string()));
    return true;
  });
}

// A glob or a single file may well pick some of the images on purpose; a folder does not.
void report_unused(const PairPatterns& patterns, Files unused,
                   const std::vector<const Listed*>& mask_of, bool is_problem, Problems& problems) {
  const std::set<const Listed*> used(mask_of.begin(), mask_of.end());
  std::set<fs::path> used_stems;
  for (const Listed* mask : used) used_stems.insert(mask != nullptr ? mask->stem : "");
  std::erase_if(unused, [&](const Listed& mask) { return used_stems.contains(mask.stem); });
  if (is_problem) {
    for (const Listed& mask : unused) report_unpaired(mask, "image", patterns.images, problems);
  } else if (!unused.empty()) {
    spdlog::info("{}: leaving out {} without an image, such as {}", patterns.masks.key,
                 count_of(std::ssize(unused), "mask"), printable(unused[0].path.string()));
  }
}

}  // namespace

std::vector<FilePair> pair_up(const PairPatterns& patterns, Problems& problems) {
  bool has_class_images = patterns.classes && !is_class_table(patterns.classes->path());
  Listing images = list_files(patterns.images);
  Listing masks = list_files(patterns.masks);
  Listing classes = has_class_images ? list_files(*patterns.classes) : Listing();
  if (images.files.empty()) refuse_empty(patterns.images);
  take_annotations(patterns, images, masks);
  if (classes.files.empty()) classes.files = annotations_in(classes);
  const bool is_matlab = !masks.files.empty() && masks.files[0].format == AnnotationFormat::kMatlab;
  if (is_matlab && has_class_images && patterns.classes->path() == patterns.masks.path())
    classes.files = masks.files;
  if (masks.files.empty()) explain_cellpose_sessions(masks);
  Files coco = masks.files;
  std::erase_if(coco, [](const Listed& file) { return file.format != AnnotationFormat::kCoco; });
  if (!coco.empty()) return pair_with_coco(patterns, images, coco);
  if (masks.files.empty() && masks.folders.empty()) refuse_empty(patterns.masks);
  const bool masks_are_classes =
      has_class_images && std::ranges::equal(classes.files, masks.files, {}, identity, identity) &&
      std::ranges::none_of(classes.files, [](const Listed& file) {
        return is_named_as(Role::kClasses, file.stem.filename());
      });
  if (masks_are_classes) std::tie(has_class_images, classes) = std::pair(false, Listing());
  take_out(classes.files, Role::kClasses, images.files);
  take_out(classes.files, Role::kClasses, masks.files);
  take_out(masks.files, Role::kMask, images.files);
  if (images.files.empty()) {
    explain_cellpose_sessions(masks);
    throw DataError(
        "each image in {} would be its own mask: point {} and {} at different files, or end the "
        "masks' names in _masks.",
        patterns.images.path().string(), patterns.images.key, patterns.masks.key);
  }
  for (Listing* partners : {&masks, &classes}) {
    if (images.is_one_file && partners->is_one_file && !partners->files.empty())
      partners->files[0].stem = images.files[0].stem;
  }

  drop_unpaired_rare_formats(images.files, masks.files, Role::kImage);
  drop_unpaired_rare_formats(masks.files, images.files, Role::kMask);
  auto planes = gather_planes(masks.files, images.files);
  std::vector<const Listed*> mask_of = match(images.files, masks.files, Role::kMask, problems);
  bool by_object = false;
  if (none_found(mask_of) && !masks.folders.empty()) {
    mask_of =
        match(named_by_folder(images.files, masks.folders), masks.folders, Role::kMask, problems);
    by_object = !none_found(mask_of);
  }
  if (!by_object) match_by_suffix(images.files, masks.files, Role::kMask, mask_of, problems);
  match_by_folder(images.files, masks.files, mask_of);
  std::vector<const Listed*> classes_of =
      match(images.files, classes.files, Role::kClasses, problems);
  match_by_suffix(images.files, classes.files, Role::kClasses, classes_of, problems);
  // The Cell Tracking Challenge annotates only some frames.
  const bool sparse = !masks.files.empty() &&
                      std::all_of(masks.files.begin(), masks.files.end(), [](const Listed& mask) {
                        return mask.stem.filename().string().starts_with("man_");
                      });

  const std::vector<fs::path> outlines = outlines_beside(images.files, masks);
  std::vector<FilePair> pairs;
  for (size_t i = 0; i < images.files.size(); ++i) {
    const Listed& image = images.files[i];
    if (mask_of[i] == nullptr) {
      const auto is_its_session = [&](const fs::path& session) {
        return session.filename() == image.stem.filename().string() + "_seg.npy";
      };
      if (std::ranges::any_of(masks.cellpose_sessions, is_its_session)) {
        std::erase_if(masks.cellpose_sessions, std::not_fn(is_its_session));
        explain_cellpose_sessions(masks);
      }
      if (!sparse) report_unpaired(image, "mask", patterns.masks, problems);
    } else if (has_class_images && classes_of[i] == nullptr) {
      report_unpaired(image, "class image", *patterns.classes, problems);
    } else {
      const fs::path class_file = masks_are_classes  ? mask_of[i]->path
                                  : has_class_images ? classes_of[i]->path
                                  : patterns.classes ? patterns.classes->path()
                                                     : fs::path();
      pairs.push_back({image.name, image.path, mask_of[i]->path, class_file, patterns.options,
                       mask_of[i]->format, patterns.weight, by_object, planes[mask_of[i]->path],
                       outlines[i]});
    }
  }
  if (sparse && pairs.size() < images.files.size()) {
    spdlog::info("{}: leaving out {} without a mask", patterns.images.key,
                 count_of(std::ssize(images.files) - std::ssize(pairs), "frame"));
  }
  report_unused(patterns, by_object ? masks.folders : masks.files, mask_of,
                images.is_whole_folder || pairs.empty(), problems);
  if (images.is_whole_folder && !by_object) warn_of_subfolders(images.folders, masks.folders);
  return pairs;
}

}  // namespace starfeed
