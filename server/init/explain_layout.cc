#include "server/init/explain_layout.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

// Or empty. It looks at the ends of each likely set of files.
std::string example_of(Role role, const std::string& stated, const FoundFiles& found,
                       Search& search) {
  if (!stated.empty()) return stated;
  FileList all;
  for (const FoundFile& file : found.all) all.push_back(&file);
  for (const FileSet& set : file_sets(all)) {
    for (const FoundFile* file : {set.files.front(), set.files.back()}) {
      if (search.may_hold({"", {file}}, role)) return file->path.string() + file->data_set;
    }
  }
  return "";
}

}  // namespace

void explain_no_layout(const fs::path& folder, const FoundFiles& found, const PairGlobs& stated,
                       Search& search) {
  explain_cellpose_sessions(found.unread);
  explain_unread(found.unread);
  if (search.first_problem) throw Error(*search.first_problem);
  if (!search.judge.misfit.empty())
    throw DataError("{}, so it is not its mask: export the mask at the image's size.",
                    search.judge.misfit);
  const std::string image = example_of(Role::kImage, stated.images, found, search);
  const std::string mask = example_of(Role::kMask, stated.masks, found, search);
  if (image.empty() && mask.empty()) {
    throw DataError(
        "{} has no image in a format that is read, down to six folders deep: name the folder that "
        "has them.",
        folder.string());
  }
  if (image.empty()) {
    throw DataError(
        "{} has labels such as {}, but no image that they were drawn on: add the images, or name "
        "them "
        "with --set data.images=FOLDER.",
        folder.string(), mask);
  }
  if (!mask.empty()) {
    throw DataError(
        "{} has images such as {} and labels such as {}, but no two of them pair: name each mask "
        "after "
        "its image, or list the pairs in a table and pass --set data.manifest=FILE.",
        folder.string(), image, mask);
  }
  for (const Listed& other : found.unread.other_files) {
    if (without_extension(other.path) != without_extension(image)) continue;
    throw DataError(
        "{} is named after the image {}, but holds no outlines in a format that is read: export "
        "them "
        "as GeoJSON, ImageJ's ROIs, COCO or a label image.",
        other.path.string(), image);
  }
  throw DataError(
      "{} has images such as {}, but no outlines, and no file that looks like a label image: label "
      "one "
      "or two images, or name the masks with --set data.masks=FOLDER.",
      folder.string(), image);
}

}  // namespace starfeed
