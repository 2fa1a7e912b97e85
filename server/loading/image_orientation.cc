#include "server/loading/image_orientation.h"
#include "server/common/errors.h"

namespace starfeed {

bool is_labelled_as_shown(const FilePair& files, const RawArray& image,
                          const std::optional<std::array<int, 2>>& mask) {
  const Orientation given = files.options.orientation;
  if (image.exif_orientation == 1 || given != Orientation::kAuto)
    return given == Orientation::kShown;
  const std::array stored{image.axes[0].size, image.axes[1].size};
  const bool swaps_axes = image.exif_orientation > 4;
  if (swaps_axes && mask && stored[0] != stored[1]) return mask != stored;
  throw DataError(
      "{} has the EXIF orientation {}, which some programs apply and others do not. If it was "
      "labelled as a browser or a photo viewer shows it, set data.orientation: shown. If it was "
      "labelled without that turn, set it to stored.",
      files.image.string(), image.exif_orientation);
}

}  // namespace starfeed
