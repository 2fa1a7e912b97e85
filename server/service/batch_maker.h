// Turns a stream's requests for batches into their responses.
#pragma once

#include <span>
#include <vector>

#include "server/pipeline/batch_writer.h"
#include "server/service/shared_slots.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed {

struct BatchJob {
  bool is_dense() const { return item.has_slot() && !item.packed(); }

  v1::Fetch::Item item;
  size_t samples = 0;  // Made so far.
  size_t bytes = 0;
  bool is_whole = false;
  std::vector<PackedSample> packed{};
  std::vector<v1::StreamResponse> responses{};
};

// Thread-safe, for jobs with different slots. The pipeline and the pool must outlive it.
class BatchMaker {
 public:
  BatchMaker(Pipeline& pipeline, ThreadPool& pool, const v1::Open& open);

  const BatchLayout& layout() const { return writer_.layout(); }
  // Before any job. The slots must outlive it too.
  void use_slots(SharedSlots& slots);

  // Makes up to `most_samples` more of each job, all in one call to the back end. If that throws,
  // as a Pipeline does, the jobs are as they were.
  void make(std::span<BatchJob* const> jobs, size_t most_samples, StageTimes& times);

 private:
  BatchPlan plan_of(const BatchJob& job, size_t most_samples);
  void describe(BatchJob& job, const BatchPlan& plan) const;
  void add_payload(BatchJob& job);

  Pipeline& pipeline_;
  BatchWriter writer_;
  std::vector<DenseSlot> slots_;
};

}  // namespace starfeed
