// Makes a batch in one of the two forms in which it travels, dense or packed. starfeed.proto
// defines both.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "server/pipeline/batch_layout.h"
#include "server/pipeline/pipeline.h"

namespace starfeed {

// Memory for a batch, and what is known of its contents.
struct DenseSlot {
  DenseSlot(std::byte* bytes, int batch_size) : bytes(bytes), nonzero(batch_size) {}

  // For when anyone else may have written to it.
  void forget() { nonzero.assign(nonzero.size(), {}); }

  std::byte* bytes;
  // By sample and array: the pixels outside which it is all zeros.
  std::vector<std::map<size_t, std::vector<Span>>> nonzero;
};

struct PackedSample {
  std::vector<uint64_t> section_bytes;
  Buffer<char> bytes;
};

// Thread-safe. The pipeline and the pool must outlive it.
class BatchWriter {
 public:
  BatchWriter(Pipeline& pipeline, ThreadPool& pool, bool with_labels,
              ValueType label_type = ValueType::kInt64);

  // Its arrays have their tables.
  const BatchLayout& layout() const { return layout_; }

  // `slot` has the layout's bytes.
  void write_dense(const BatchPlan& plan, DenseSlot& slot, StageTimes* times = nullptr);
  // Where the plan's images can be rendered at once. Null if they must be converted or cropped.
  std::vector<float*> images_in(const DenseSlot& slot, const BatchPlan& plan) const;
  void write_dense_sample(const BatchPlan& plan, size_t i, const Sample& sample, DenseSlot& slot);
  PackedSample pack_sample(const BatchPlan& plan, size_t i, const Sample& sample) const;

 private:
  class Sections;

  Pipeline& pipeline_;
  ThreadPool& pool_;
  BatchLayout layout_;
  std::vector<std::shared_ptr<const void>> tables_;
};

}  // namespace starfeed
