// All of a daemon's data. It never changes once loaded, and every stream reads the same copy.
#pragma once

#include <functional>
#include <vector>

#include "server/common/memory_semaphore.h"
#include "server/config/recipe.h"
#include "server/config/split.h"
#include "server/image/source_image.h"
#include "server/loading/outlines/outline_survey.h"
#include "server/loading/psf_files.h"

namespace starfeed {

// Paths are absolute.
struct ImageFile {
  std::string path;
  std::string found_by;  // Its source's name, or else its `images` or the manifest.
};

// How a source was resampled.
struct SourceSize {
  std::optional<Extents> median_before;  // That `diameter` goes by.
  std::optional<Vector> scale;           // If all of its training images agree.
};

struct Dataset;

// They may be a hundred times as many as the labelled ones, so they are read when first asked for.
class UnlabelledImages {
 public:
  struct Loaded {
    std::vector<SourceImage> images;
    std::vector<std::string> warnings;
  };
  using Load = std::function<Loaded(const Dataset&)>;

  explicit UnlabelledImages(Load load) : load_(std::move(load)) {}

  // Thread-safe. After an error, the next call tries again.
  const Loaded& get(const Dataset& data) {
    const MutexLock lock(mutex_);
    if (!loaded_) loaded_ = load_(data);
    return *loaded_;
  }

 private:
  Load load_;
  Mutex mutex_;
  std::optional<Loaded> loaded_ ABSL_GUARDED_BY(mutex_);
};

struct Dataset {
  std::vector<SourceImage> train;
  std::vector<SourceImage> validation;
  std::vector<SourceImage> test;
  std::shared_ptr<UnlabelledImages> unlabelled;  // Null if there are none.
  std::vector<int64_t> unlabelled_files;         // Their counts, by source.
  std::vector<SourceSize> sizes;                 // By source.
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
  // For the parts of cached images that patches are being cut from. Null without files.
  std::shared_ptr<MemorySemaphore> regions;

  int channels() const { return facts.channels.value_or(1); }
  // Throws ConfigError if there are none, and for the unlabelled ones what loading does.
  const std::vector<SourceImage>& images_of(Split split) const;
  std::array<const std::vector<SourceImage>*, 3> splits() const {
    return {&train, &validation, &test};
  }
  int64_t object_count() const;
  int64_t unlabelled_file_count() const;
  // By split, and then the unlabelled files.
  std::array<int64_t, 4> image_counts_of(int source) const;
  // Those counts, for people.
  std::string describe_source(int source) const;
  // The greatest magnitude in the training images, after normalisation.
  double largest_value(std::optional<int> source = std::nullopt) const;
  size_t bytes_in_memory() const;
  size_t bytes_in_cache() const;
  std::vector<std::string> warnings() const;
};

}  // namespace starfeed
