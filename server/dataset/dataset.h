// All of a daemon's data. It never changes once loaded, and every stream reads the same copy.
#pragma once

#include <vector>

#include "server/common/memory_semaphore.h"
#include "server/config/recipe.h"
#include "server/config/split.h"
#include "server/image/source_image.h"
#include "server/loading/outlines/outline_survey.h"
#include "server/loading/psf_files.h"

namespace starfeed {

// Absolute paths.
struct ImageFile {
  std::string path;
  std::string found_by;  // Its source's `images`, or the manifest.
};

struct Dataset {
  std::vector<SourceImage> train;
  std::vector<SourceImage> validation;
  std::vector<SourceImage> test;
  PsfFiles psfs;
  std::vector<std::filesystem::path> files;  // All that was read.
  std::vector<ImageFile> image_files;        // By the pairs' numbers.
  std::vector<std::string> left_out;         // Warnings about the frames that no split has.
  std::array<bool, 3> had_copies{};          // Whether a split has lost copies of training images.
  DataFacts facts;
  OutlineSurvey outlines;
  std::optional<Extents> median_extents;  // Of the training objects.
  bool is_normalised_by_percentiles = false;
  bool has_unit_range = false;  // Each channel was normalised on its own, to about 0 to 1.
  bool is_resampled = false;
  std::optional<Vector> scale;  // By which it was, if all training images agree.
  // For the parts of cached images that patches are being cut from. Null if none is cached.
  std::shared_ptr<MemorySemaphore> regions;

  int channels() const { return facts.channels.value_or(1); }
  // Throws ConfigError if there are none.
  const std::vector<SourceImage>& images_of(Split split) const;
  std::array<const std::vector<SourceImage>*, 3> splits() const {
    return {&train, &validation, &test};
  }
  int64_t object_count() const;
  // The greatest magnitude in the training images, after normalisation.
  double largest_value() const;
  size_t bytes_in_memory() const;
  size_t bytes_in_cache() const;
  std::vector<std::string> warnings() const;
};

}  // namespace starfeed
