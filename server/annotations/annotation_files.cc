#include "server/annotations/annotation_files.h"

#include <re2/re2.h>

#include "server/common/errors.h"
#include "server/formats/text_file.h"
#include "server/storage/input_file.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using Format = AnnotationFormat;

std::optional<Format> format_of_text(std::string_view text) {
  const auto has = [&](std::string_view word) { return text.find(word) != std::string::npos; };
  if (has("<Annotations") && !has("<ASAP_Annotations")) return Format::kImageScope;
  if (has("\"image_id\"") && has("\"segmentation\"")) return Format::kCoco;
  if (has("\"shapes\"") && (has("\"imagePath\"") || has("\"points\""))) return Format::kLabelMe;
  if (has("\"interval\"") && has("\"labels\"")) return Format::kLabkit;
  if (has("\"coordinates\"") || has("\"FeatureCollection\"") || trimmed(text) == "[]")
    return Format::kGeoJson;
  return std::nullopt;
}

// Tables of measurements lie among the images too, and may be large.
std::optional<Format> format_of_table(const fs::path& file) {
  if (!is_file(file)) return std::nullopt;
  std::string start = first_bytes_of(file, 4096);
  std::erase_if(start, [](uint8_t byte) { return byte == 0 || byte > 127; });  // In any encoding.
  if (lower_case(start).find("shape-type") != std::string::npos) return Format::kNapari;
  if (lower_case(file.extension().string()) != ".txt") return std::nullopt;
  // An image without objects has an empty file.
  if (trimmed(start).empty() && file.string().find("labels") != std::string::npos)
    return Format::kYolo;
  static const RE2 kObject(R"(^\s*\d+(\.0*)?([ \t]+-?(\d*\.\d+(e-?\d+)?|\de-\d+|[01])\b){4})");
  return RE2::PartialMatch(start, kObject) ? std::optional(Format::kYolo) : std::nullopt;
}

}  // namespace

std::optional<AnnotationFormat> annotation_format(const fs::path& path) {
  fs::path name = lower_case(path.filename().string());
  if (name.extension() == ".gz" && name.stem().string().ends_with("json")) name = name.stem();
  const fs::path extension = name.extension();
  if (extension == ".zip" || is_folder(path))
    return holds_imagej_rois(path) ? std::optional(Format::kImageJ) : std::nullopt;
  if (extension == ".roi") return Format::kImageJ;
  if (extension == ".geojson") return Format::kGeoJson;
  if (extension == ".labeling") return Format::kLabkit;
  if (extension == ".mat") return Format::kMatlab;
  if (extension == ".csv" || extension == ".txt") return format_of_table(path);
  if (extension != ".json" && extension != ".xml") return std::nullopt;
  try {
    return format_of_text(read_text_file(path));
  } catch (const DataError&) {
    // Reading it will say what is wrong.
    return extension == ".xml" ? Format::kImageScope : Format::kGeoJson;
  }
}

Annotations read_annotations(const fs::path& path, AnnotationFormat format,
                             const std::function<std::array<int, 2>()>& shape) {
  if (format == Format::kImageJ) return read_imagej(path);
  if (format == Format::kLabkit) return read_labkit(path);
  if (format == Format::kLabelMe) return read_labelme(path);
  if (format == Format::kYolo) return read_yolo(path, shape());
  if (format == Format::kNapari) return read_napari(path);
  return format == Format::kImageScope ? read_imagescope(path) : read_geojson(path);
}

}  // namespace starfeed
