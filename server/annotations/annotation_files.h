// The reader of each tool's files. Each function throws DataError.
#pragma once

#include <filesystem>

#include "server/annotations/annotation.h"

namespace starfeed {

enum class AnnotationFormat { kGeoJson, kImageJ, kLabkit, kImageScope, kCoco, kMatlab };

// By its name, and where other programs' files are named alike, by a glance at its content.
// A folder may hold ImageJ's ROIs. Never throws.
std::optional<AnnotationFormat> annotation_format(const std::filesystem::path& path);

// Not for COCO, whose file has many images, or MATLAB, whose file has a label image.
Annotations read_annotations(const std::filesystem::path& path, AnnotationFormat format);

struct CocoImage {
  std::string file_name;
  Annotations annotations;
};

std::vector<CocoImage> read_coco(const std::filesystem::path& file);

Annotations read_geojson(const std::filesystem::path& file);
Annotations read_labkit(const std::filesystem::path& file);
Annotations read_imagescope(const std::filesystem::path& file);
// One ROI, an archive of them, or a folder.
Annotations read_imagej(const std::filesystem::path& path);
bool holds_imagej_rois(const std::filesystem::path& archive_or_folder);

}  // namespace starfeed
