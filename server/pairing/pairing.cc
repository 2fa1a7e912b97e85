#include "server/pairing/pairing.h"

#include <re2/re2.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>

#include "server/formats/label_likeness.h"
#include "server/formats/readers.h"
#include "server/pairing/channel_files.h"
#include "server/pairing/coco_index.h"
#include "server/storage/address.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_empty(const FilePattern& pattern) {
  throw DataError(
      "{} has no image file{}: point {} at the folder that holds the files, or "
      "at a glob such as 'plates/*/images/*.tif'.",
      pattern.path().string(),
      pattern.key.ends_with("masks") ? ", and no outlines in a format that is read" : "",
      pattern.key);
}

// The same for every path to a file. Some network disks repeat inode numbers, so it has more.
std::string identity(const Listed& file) {
  const Location location(file.path);
  if (is_remote(file.path)) return normal_path(file.path);
  struct stat status {};
  if (stat(location.container.c_str(), &status) != 0) return file.path;
  return fmt::format("{} {} {} {}.{} {}", status.st_dev, status.st_ino, status.st_size,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec,
                     fs::path(location.inside).lexically_normal().string());
}

// Where two keys reach the same files, as in one folder for all, names tell them apart.
void take_out(Files& partners, Role role, Files& all) {
  if (partners.empty() || partners[0].format) return;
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
  for (Listed file : found.empty() ? masks.files : Files()) {
    file.format = AnnotationFormat::kImageJ;
    if (has_overlay(file.path)) found.push_back(std::move(file));
  }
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
  const std::vector<const Listed*> found = match_by_name(images, outlines, Role::kMask, unused);
  for (size_t i = 0; i < images.size(); ++i) {
    if (found[i] != nullptr) paths[i] = found[i]->path;
  }
  return paths;
}

// A glob or a single file may well pick some of the images on purpose. But beside an image without
// a mask, a mask without an image is more likely misspelt.
void report_unused(const PairPatterns& patterns, Files masks, const Partners& mask_of,
                   bool may_be_meant, Problems& problems) {
  std::set<fs::path> used;
  for (const Listed* mask : mask_of) used.insert(mask != nullptr ? mask->stem : "");
  const auto is_rare = [](const Listed& file) { return is_rare_format(file.path); };
  const bool all_are_rare = std::ranges::all_of(masks, is_rare);
  std::erase_if(masks, [&](const Listed& mask) { return used.contains(mask.stem); });
  for (const Listed& mask : may_be_meant ? Files() : masks) {
    if (all_are_rare || !is_rare(mask)) {
      report_unpaired(mask, "image", patterns.images, problems);
    } else {  // Stored configs name folders in which such files lie among the masks.
      spdlog::warn("leaving out {}, which pairs with no file", printable(mask.path.string()));
    }
  }
  if (!may_be_meant || masks.empty()) return;
  spdlog::info("{}: leaving out {} without an image, such as {}", patterns.masks.key,
               count_of(std::ssize(masks), "mask"), printable(masks[0].path.string()));
}

FilePair files_of(const Listed& image, const PairPatterns& patterns) {
  FilePair pair{image.name, image.path, {}, {}, patterns.options, {}, patterns.weight};
  pair.stem = image.stem;
  if (image.channel_files.size() < 2) return pair;
  pair.channel_files = image.channel_files;
  if (std::string& axes = pair.options.axes; !axes.empty()) {
    std::erase(axes, 'C');
    axes += 'C';
  }
  return pair;
}

// Layers may lie among the images and masks. One that has all of them is made of those.
void take_out_layers(const PairPatterns& patterns, std::initializer_list<Listing*> listings) {
  for (const Layer& layer : patterns.layers) {
    std::set<std::string> taken;
    for (const Listed& file : list_files(layer.files).files) taken.insert(identity(file));
    const auto is_taken = [&](const Listed& file) { return taken.contains(identity(file)); };
    for (Listing* listing : listings) {
      if (!std::ranges::all_of(listing->files, is_taken)) std::erase_if(listing->files, is_taken);
    }
  }
}

// Among the images without a mask, one that has another's name and one more word is no image of
// its own: it is a picture that was made from a labelled one, or a misnamed mask.
void add_unlabelled(const PairPatterns& patterns, const Listing& images, const Listing& masks,
                    Pairing& pairing, Problems& problems) {
  static const RE2 kLastWord("(.*?)[-_. ]+[[:alpha:]]+", RE2::Latin1);
  static const RE2 kFirstWord("[[:alpha:]]+[-_. ]+(.*)", RE2::Latin1);
  constexpr int kMostLooks = 32;
  const auto key_of = [](const fs::path& stem) {
    return pairing_key(stem, Role::kImage, Likeness::kAnyAffix);
  };
  std::set<fs::path> paired;
  for (const FilePair& pair : pairing.pairs) paired.insert(pair.image);
  std::map<std::string, const Listed*> by_key;
  for (const Listed& image : images.files) by_key.try_emplace(key_of(image.stem), &image);
  std::map<fs::path, fs::path> sessions;
  for (const fs::path& session : masks.cellpose_sessions) sessions[session.filename()] = session;
  int looks = 0;
  for (const Listed& image : images.files) {
    if (paired.contains(image.path)) continue;
    const std::string name = image.stem.filename();
    if (const auto session = sessions.find(name + "_seg.npy"); session != sessions.end())
      explain_cellpose_session(session->second);
    const Listed* original = nullptr;
    for (const RE2* rule : {&kFirstWord, &kLastWord}) {
      if (std::string rest; RE2::FullMatch(name, *rule, &rest)) {
        const auto found = by_key.find(key_of(image.stem.parent_path() / rest));
        if (found != by_key.end() && found->second != &image) original = found->second;
      }
    }
    if (original != nullptr && paired.contains(original->path)) {
      if (pairing.companions++ > 0) continue;
      spdlog::info("{}: skipping files such as {}, which is named after {}", patterns.images.key,
                   printable(image.path.string()), printable(original->name.string()));
    } else if (original != nullptr && ++looks <= kMostLooks &&
               looks_like_labels(image.path) == true) {
      problems.report(DataError(
          "{} looks like the mask of {}, but is not named as one: end its name in _masks, or move "
          "it away.",
          image.path.string(), original->path.string()));
    } else {
      pairing.unlabelled.push_back(files_of(image, patterns));
    }
  }
}

std::vector<FilePair> pair_by_name(const PairPatterns& patterns, const Listing& images,
                                   Listing& masks, const Files& classes, Problems& problems) {
  auto planes = gather_planes(masks.files, images.files);
  Partners mask_of = match_by_name(images.files, masks.files, Role::kMask, problems);
  bool by_object = false;
  if (none_found(mask_of) && !masks.folders.empty()) {
    mask_of = match_by_name(named_by_folder(images.files, masks.folders), masks.folders,
                            Role::kMask, problems);
    by_object = !none_found(mask_of);
  }
  if (!by_object) match_loosely(images.files, masks.files, Role::kMask, mask_of, problems);
  const Partners classes_of = match(images.files, classes, Role::kClasses, problems);
  const std::vector<fs::path> outlines = outlines_beside(images.files, masks);
  std::vector<FilePair> pairs;
  for (size_t i = 0; i < images.files.size(); ++i) {
    if (mask_of[i] == nullptr) continue;
    FilePair& pair = pairs.emplace_back(files_of(images.files[i], patterns));
    pair.mask = mask_of[i]->path;
    pair.format = mask_of[i]->format;
    pair.mask_is_object_folder = by_object;
    pair.plane_masks = planes[pair.mask];
    pair.outlines_beside = outlines[i];
    if (classes_of[i] != nullptr) pair.classes = classes_of[i]->path;
  }
  if (pairs.empty()) {
    explain_cellpose_sessions(masks);
    report_unpaired(images.files[0], "mask", patterns.masks, problems);
  }
  // The Cell Tracking Challenge's names are exact, and it labels only some frames.
  const bool are_all_named_well =
      pairs.size() == images.files.size() ||
      (!pairs.empty() && pairs[0].mask.filename().string().starts_with("man_"));
  report_unused(patterns, by_object ? masks.folders : masks.files, mask_of,
                !images.is_whole_folder && are_all_named_well, problems);
  if (images.is_whole_folder && !by_object) warn_of_subfolders(images.folders, masks.folders);
  return pairs;
}

}  // namespace

Pairing pair_up(const PairPatterns& patterns, Problems& problems) {
  const bool has_class_images = patterns.classes && !is_class_table(patterns.classes->path());
  Listing images = list_files(patterns.images);
  Listing masks = list_files(patterns.masks);
  Listing classes = has_class_images ? list_files(*patterns.classes) : Listing();
  if (images.files.empty()) refuse_empty(patterns.images);
  take_out_layers(patterns, {&images, &masks});
  take_annotations(patterns, images, masks);
  if (classes.files.empty()) classes.files = annotations_in(classes);
  if (masks.files.empty()) explain_cellpose_sessions(masks);
  if (masks.files.empty() && masks.folders.empty()) refuse_empty(patterns.masks);
  const bool is_matlab = !masks.files.empty() && masks.files[0].format == AnnotationFormat::kMatlab;
  const auto is_named_as_classes = [](const Listed& file) {
    return is_named_as(Role::kClasses, file.stem.filename());
  };
  const bool masks_are_classes =
      has_class_images &&
      ((is_matlab && patterns.classes->path() == patterns.masks.path()) ||
       (std::ranges::equal(classes.files, masks.files, {}, identity, identity) &&
        std::ranges::none_of(classes.files, is_named_as_classes)));
  if (masks_are_classes) classes = {};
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
  if (!patterns.options.channel_files.empty())
    images.files = join_channels(images.files, patterns.options.channel_files);
  for (Listing* partners : {&masks, &classes}) {
    if (images.is_one_file && partners->is_one_file && !partners->files.empty())
      partners->files[0].stem = images.files[0].stem;
  }

  Pairing pairing;
  Files coco = masks.files;
  std::erase_if(coco, [](const Listed& file) { return file.format != AnnotationFormat::kCoco; });
  if (coco.empty()) pairing.pairs = pair_by_name(patterns, images, masks, classes.files, problems);
  for (const auto& [image, file, entry] : find_in_coco(patterns, images, coco)) {
    FilePair& pair = pairing.pairs.emplace_back(files_of(*image, patterns));
    std::tie(pair.mask, pair.format, pair.coco_entry) =
        std::tuple(file, AnnotationFormat::kCoco, entry);
  }
  add_unlabelled(patterns, images, masks, pairing, problems);
  for (FilePair& pair : pairing.pairs) {
    if (masks_are_classes) pair.classes = pair.mask;
    if (patterns.classes && (!has_class_images || !coco.empty()))
      pair.classes = patterns.classes->path();
  }
  std::erase_if(pairing.pairs, [&](const FilePair& pair) {
    if (!patterns.classes || !pair.classes.empty()) return false;
    report_unpaired({pair.image, pair.name, pair.stem}, "class image", *patterns.classes, problems);
    return true;
  });
  return pairing;
}

std::vector<FilePair> list_unlabelled(const FilePattern& images, const PairPatterns& like) {
  Listing listing = list_files(images);
  if (listing.files.empty()) refuse_empty(images);
  take_out_layers(like, {&listing});
  if (!like.options.channel_files.empty())
    listing.files = join_channels(listing.files, like.options.channel_files);
  std::vector<FilePair> found;
  found.reserve(listing.files.size());
  for (const Listed& image : listing.files) found.push_back(files_of(image, like));
  return found;
}

void add_layers(std::span<const Layer> layers, std::span<FilePair> pairs, Problems& problems) {
  if (layers.empty() || pairs.empty()) return;
  Files images;
  for (const FilePair& pair : pairs) images.push_back({pair.image, pair.name, pair.stem});
  for (const Layer& layer : layers) {
    Listing listing = list_files(layer.files);
    if (listing.is_one_file && !listing.files.empty() && images.size() == 1)
      listing.files[0].stem = images[0].stem;
    const Partners found = match(images, listing.files, Role::kLayer, problems);
    for (size_t i = 0; i < pairs.size(); ++i) {
      pairs[i].layers.push_back(
          {found[i] != nullptr ? found[i]->path : "", layer.axes, layer.is_nearest});
      if (found[i] == nullptr && !pairs[i].mask.empty())
        report_unpaired(images[i], "file of the layer " + layer.name + ",", layer.files, problems);
    }
  }
}

}  // namespace starfeed
