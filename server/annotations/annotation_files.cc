#include "server/annotations/annotation_files.h"

#include "server/common/errors.h"
#include "server/formats/text_file.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using Format = AnnotationFormat;

std::optional<Format> format_of_text(std::string_view text) {
  const auto has = [&](std::string_view word) { return text.find(word) != std::string::npos; };
  if (has("<Annotations") && !has("<ASAP_Annotations")) return Format::kImageScope;
  if (has("\"image_id\"") && has("\"segmentation\"")) return Format::kCoco;
  if (has("\"coordinates\"") || has("\"FeatureCollection\"") || trimmed(text) == "[]")
    return Format::kGeoJson;
  return std::nullopt;
}

}  // namespace

std::optional<AnnotationFormat> annotation_format(const fs::path& path) {
  fs::path name = lower_case(path.filename().string());
  if (name.extension() == ".gz" && name.stem().string().ends_with("json")) name = name.stem();
  const fs::path extension = name.extension();
  if (std::error_code error; extension == ".zip" || fs::is_directory(path, error))
    return holds_imagej_rois(path) ? std::optional(Format::kImageJ) : std::nullopt;
  if (extension == ".roi") return Format::kImageJ;
  if (extension == ".geojson") return Format::kGeoJson;
  if (extension == ".labeling") return Format::kLabkit;
  if (extension == ".mat") return Format::kMatlab;
  if (extension != ".json" && extension != ".xml") return std::nullopt;
  try {
    return format_of_text(read_text_file(path));
  } catch (const DataError&) {
    // Reading it will say what is wrong.
    return extension == ".xml" ? Format::kImageScope : Format::kGeoJson;
  }
}

Annotations read_annotations(const fs::path& path, AnnotationFormat format) {
  if (format == Format::kImageJ) return read_imagej(path);
  if (format == Format::kLabkit) return read_labkit(path);
  return format == Format::kImageScope ? read_imagescope(path) : read_geojson(path);
}

}  // namespace starfeed
