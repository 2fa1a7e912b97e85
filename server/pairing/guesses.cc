#include "server/pairing/guesses.h"

#include <fstream>

#include "server/common/errors.h"

namespace starfeed {
namespace {

bool has_guess_mark(const std::filesystem::path& file) {
  if (std::error_code error; !std::filesystem::is_regular_file(file, error)) return false;
  std::string start(2048, '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  return start.find("starfeed-uncorrected-guesses") != std::string::npos;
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
