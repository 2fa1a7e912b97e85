// One recipe on one split of the data: a pure function from a batch's index to its samples.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kernels/backend/sample_maker.h"
#include "server/augment/object_editor.h"
#include "server/dataset/dataset.h"
#include "server/pipeline/batch_plan.h"
#include "server/pipeline/given_labels.h"
#include "server/pipeline/image_sampler.h"
#include "server/pipeline/window_sampler.h"

namespace starfeed {

enum class LabelsFrom { kData, kClient };

// Thread-safe.
class Pipeline {
 public:
  // The data and the back end must outlive it. Throws ConfigError and DataError.
  Pipeline(const Dataset& data, Backend& backend, Recipe recipe, Split split,
           LabelsFrom labels_from = LabelsFrom::kData);

  const Recipe& recipe() const { return recipe_; }
  Split split() const { return split_; }
  bool takes_labels() const { return labels_from_ == LabelsFrom::kClient; }
  int channels() const { return takes_labels() ? 0 : data_.channels(); }
  const Targets& targets() const { return targets_; }
  const std::string& fingerprint() const { return fingerprint_; }

  // Whether every id fits an int32, those of pasted and reflected objects too.
  bool has_small_ids() const;

  // Where the recipe does not suit the data.
  std::vector<std::string> warnings() const;

  // Of a held-out split. The others have no end.
  std::optional<uint64_t> batch_count() const;

  // The image that a sample is cut from, before any step changes it. Null for a generated one.
  const SourceImage* original_of(uint64_t sample) const;

  // Throws ConfigError for an index beyond the end.
  size_t size_of(uint64_t index) const;
  // The batch's samples from `first` on, and `most` of them at most. Throws likewise.
  BatchPlan plan(uint64_t index, size_t first = 0, size_t most = kMaxBatchSize);
  // For the targets of these labels, in place of those samples'. Throws DataError too.
  BatchPlan plan(uint64_t index, size_t first, std::span<const GivenLabels> labels);

  bool has_remote_pixels() const { return has_remote_pixels_; }
  // Starts to fetch those that the batch will need. Throws as `plan` does.
  void fetch_ahead(uint64_t index);

  // Throws DataError, ConfigError and DeviceFailure.
  void make(const BatchPlan& plan, const RenderOptions& options, const SampleSink& sink);

 private:
  void check_regions() const;
  StepRandom random_for(size_t step, uint64_t sample, const SourceImage& image) const;
  Geometry sample_warp(uint64_t sample, const SourceImage& image) const;
  // With the image that the plan reads, which the plan owns if steps have changed it. It has no
  // intensity steps yet.
  std::pair<const SourceImage*, SamplePlan> plan_sample(uint64_t sample);
  SamplePlan with_intensity(const std::vector<Step>& steps, size_t first_step, uint64_t sample,
                            const SourceImage& image, SamplePlan plan) const;
  // `geometry` reads `edited`, which is the image or a part of it.
  SamplePlan plan_layer(const SourceImage& image, size_t layer, const SourceImage& edited,
                        Geometry geometry) const;
  void sample_window(const ImageSampler::Choice& choice, uint64_t sample, Geometry& geometry);
  // With the count of the objects that it has pasted.
  std::pair<const SourceImage*, int64_t> edit_objects(const SourceImage& image, uint64_t sample,
                                                      SamplePlan& plan) const;

  std::shared_ptr<SourceImage> source_for(const GivenLabels& labels, uint64_t sample);

  const Dataset& data_;
  ThreadPool& pool_;
  Recipe recipe_;
  Split split_;
  LabelsFrom labels_from_;
  uint64_t sample_count_;
  Targets targets_;
  int32_t cut_mark_ = 0;
  int32_t hole_mark_ = 0;
  bool has_remote_pixels_ = false;
  ImageSampler images_;
  std::string fingerprint_;
  WindowSampler windows_;
  std::array<PasteSource, 3> paste_sources_;  // By ImageKind.
  SampleMaker maker_;
  SampleMaker plain_maker_;  // Without targets, for layers and views.
};

}  // namespace starfeed
