// Renders a batch into one of the two forms in which it travels. starfeed.proto defines both.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/half.h"
#include "server/pipeline/pipeline.h"

namespace starfeed {

struct ArrayLayout {
  std::string_view name;
  std::string_view dtype;
  std::vector<uint64_t> shape;  // With the batch axis.
  size_t offset;
  size_t sample_bytes;
};

struct PackedSample {
  uint32_t foreground_spans = 0;
  uint32_t ignored_spans = 0;
  uint32_t step_bytes = 0;
  uint32_t label_runs = 0;
  uint32_t class_runs = 0;
  std::vector<std::string> chunks;
};

// What a batch's arrays take, for use before there is a pipeline.
double dense_batch_bytes(const Recipe& recipe, int channels, bool with_labels);

// How many batches to have in flight, where nobody says.
uint32_t usual_prefetch(double batch_bytes, int threads);

// Thread-safe. The pipeline and the pool must outlive it.
class BatchWriter {
 public:
  static constexpr size_t kChunkBytes = 1 << 20;

  BatchWriter(Pipeline& pipeline, ThreadPool& pool, bool with_labels);

  const std::vector<ArrayLayout>& arrays() const { return arrays_; }
  size_t dense_bytes() const { return dense_bytes_; }
  // RayTable's distances, in the recipe's dtype.
  std::span<const std::byte> distances() const;

  // `slot` has dense_bytes().
  void write_dense(const BatchPlan& plan, std::byte* slot, StageTimes* times = nullptr);
  void write_dense_sample(const BatchPlan& plan, size_t i, const RenderedSample& sample,
                          std::byte* slot);
  std::vector<PackedSample> write_packed(const BatchPlan& plan, StageTimes* times = nullptr);

 private:
  enum ArrayIndex { kImage, kProb, kDistAndMask, kProbClass };  // The labels come last.

  bool halves() const { return pipeline_.recipe().dtype == Dtype::kFloat16; }
  void add_array(std::string_view name, const Vec3& shape, std::optional<int> channels);
  // The sample's own image, or what the crop leaves of it in `room`.
  std::span<const float> cropped_image(const RenderedSample& sample, Buffer<float>& room) const;
  void pack(const SourceImage& source, const RenderedSample& sample, PackedSample& packed) const;

  Pipeline& pipeline_;
  ThreadPool& pool_;
  bool with_labels_;
  std::vector<ArrayLayout> arrays_;
  size_t dense_bytes_ = 0;
  std::vector<Half> half_distances_;
};

}  // namespace starfeed
