#include "server/pairing/guesses.h"

#include "server/common/errors.h"
#include "server/storage/input_file.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

bool has_guess_mark(const std::filesystem::path& file) {
  return !is_folder(file) &&
         first_bytes_of(file, 2048).find("starfeed-uncorrected-guesses") != std::string::npos;
}

}  // namespace

bool is_guess_in_place(const std::filesystem::path& file) {
  const std::string name = file.filename();
  return (name.ends_with("_masks.tif") || name.ends_with(".geojson") ||
          name.ends_with("_rois.zip")) &&
         has_guess_mark(file);
}

void refuse_guess(const std::filesystem::path& mask) {
  if (!has_guess_mark(mask)) return;
  throw DataError(
      "{} holds a model's guesses, which nobody has checked: correct them in QuPath, Fiji or "
      "napari "
      "and save them from there, or remove the file.",
      mask.string());
}

}  // namespace starfeed
