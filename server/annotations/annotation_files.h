// The reader of each tool's files. Each function throws DataError.
#pragma once

#include <filesystem>

#include "server/annotations/annotation.h"

namespace starfeed {

enum class AnnotationFormat {
  kGeoJson,
  kImageJ,
  kLabkit,
  kImageScope,
  kCoco,
  kMatlab,
  kLabelMe,
  kYolo,
  kNapari
};

// By its name, and where other programs' files are named alike, by a glance at its content.
// A folder may hold ImageJ's ROIs. Never throws.
std::optional<AnnotationFormat> annotation_format(const std::filesystem::path& path);

// Not for COCO, whose file has many images, or MATLAB, whose file has a label image. `shape` gives
// the image's Y and X, if the format needs them.
Annotations read_annotations(const std::filesystem::path& path, AnnotationFormat format,
                             const std::function<std::array<int, 2>()>& shape);

struct CocoImage {
  std::string file_name;
  Annotations annotations;
};

std::vector<CocoImage> read_coco(const std::filesystem::path& file);

Annotations read_geojson(const std::filesystem::path& file);
Annotations read_labkit(const std::filesystem::path& file);
Annotations read_imagescope(const std::filesystem::path& file);
Annotations read_labelme(const std::filesystem::path& file);
Annotations read_yolo(const std::filesystem::path& file, const std::array<int, 2>& shape);
Annotations read_napari(const std::filesystem::path& file);
// One ROI, an archive of them, a folder, or a TIFF's overlay.
Annotations read_imagej(const std::filesystem::path& path);
bool holds_imagej_rois(const std::filesystem::path& archive_or_folder);
// With an outline in it. Never throws.
bool has_overlay(const std::filesystem::path& image);

}  // namespace starfeed
