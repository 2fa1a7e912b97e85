#include "server/service/batch_maker.h"

#include <algorithm>

#include "server/service/messages.h"

namespace starfeed {
namespace {

// Chunks run across samples, since each message costs a Python client as much as a small patch.
void add_chunks(BatchJob& job) {
  std::string* chunk = nullptr;
  size_t left = job.bytes;
  for (PackedSample& sample : job.packed) {
    const Buffer<char> bytes = std::move(sample.bytes);
    for (std::string_view rest(bytes.data(), bytes.size()); !rest.empty();) {
      if (chunk == nullptr || chunk->size() == kChunkBytes) {
        chunk = job.responses.emplace_back().mutable_chunk();
        chunk->reserve(std::min(left, kChunkBytes));
      }
      const std::string_view part = rest.substr(0, kChunkBytes - chunk->size());
      chunk->append(part);
      rest.remove_prefix(part.size());
      left -= part.size();
    }
  }
}

}  // namespace

BatchMaker::BatchMaker(Pipeline& pipeline, ThreadPool& pool, const v1::Open& open)
    : pipeline_(pipeline),
      writer_(pipeline, pool, open.with_labels(),
              open.narrow_labels() && pipeline.has_small_ids() ? ValueType::kInt32
                                                               : ValueType::kInt64) {}

void BatchMaker::use_slots(SharedSlots& slots) {
  for (size_t i = 0; i < slots.count(); ++i)
    slots_.emplace_back(slots.slot(i), pipeline_.recipe().batch_size);
}

BatchPlan BatchMaker::plan_of(const BatchJob& job, size_t most_samples) {
  const v1::Fetch::Item& item = job.item;
  if (!pipeline_.takes_labels()) return pipeline_.plan(item.index(), job.samples, most_samples);
  const size_t end = std::min<size_t>(job.samples + most_samples, item.labels_size());
  std::vector<GivenLabels> labels;
  for (size_t i = job.samples; i < end; ++i)
    labels.push_back(labels_of(item.labels(static_cast<int>(i))));
  return pipeline_.plan(item.index(), job.samples, labels);
}

void BatchMaker::make(std::span<BatchJob* const> jobs, size_t most_samples, StageTimes& times) {
  std::vector<BatchPlan> plans;
  BatchPlan all;
  std::vector<std::pair<size_t, size_t>> places;  // Of each sample: its job, and where in its plan.
  std::vector<float*> images;
  for (BatchJob* job : jobs) {
    const BatchPlan& plan = plans.emplace_back(plan_of(*job, most_samples));
    all.append(plan);
    for (size_t i = 0; i < plan.samples.size(); ++i) places.emplace_back(plans.size() - 1, i);
    if (job->is_dense()) {
      DenseSlot& slot = slots_[job->item.slot()];
      std::ranges::copy(writer_.images_in(slot, plan), std::back_inserter(images));
      if (plan.first == 0 && !job->item.targets_unchanged()) slot.forget();
    } else {
      images.resize(places.size());
      job->packed.resize(plan.first + plan.samples.size());
    }
  }
  pipeline_.make(
      all, {layout().has_labels, &times, images}, [&](size_t number, const Sample& sample) {
        const auto [j, i] = places[number];
        if (jobs[j]->is_dense())
          return writer_.write_dense_sample(plans[j], i, sample, slots_[jobs[j]->item.slot()]);
        jobs[j]->packed[plans[j].first + i] = writer_.pack_sample(plans[j], i, sample);
      });
  for (size_t j = 0; j < jobs.size(); ++j) {
    BatchJob& job = *jobs[j];
    describe(job, plans[j]);
    job.samples += plans[j].samples.size();
    job.is_whole = job.samples == (pipeline_.takes_labels() ? job.item.labels_size()
                                                            : pipeline_.size_of(job.item.index()));
    if (job.is_whole && !job.is_dense()) add_payload(job);
  }
}

void BatchMaker::describe(BatchJob& job, const BatchPlan& plan) const {
  const auto describe_source = [&](size_t i, v1::Source& source) {
    source = source_of(*plan.sources[i], pipeline_.recipe().facts);
    for (int axis = 3 - pipeline_.recipe().dimensions; axis < 3; ++axis)
      source.add_origin(plan.sources[i]->origin[axis] + plan.samples[i].geometry.origin[axis]);
  };
  if (job.responses.empty()) job.responses.emplace_back();
  if (job.is_dense()) {
    job.bytes = layout().bytes;
    v1::Filled& filled = *job.responses.front().mutable_filled();
    v1::Filled::Batch& batch = plan.first == 0 ? *filled.add_batches() : *filled.mutable_batches(0);
    batch.set_index(job.item.index());
    batch.set_slot(job.item.slot());
    for (size_t i = 0; i < plan.samples.size(); ++i) describe_source(i, *batch.add_sources());
    return;
  }
  v1::Packed& header = *job.responses.front().mutable_packed();
  for (size_t i = 0; i < plan.samples.size(); ++i) {
    const PackedSample& packed = job.packed[plan.first + i];
    v1::Packed::Sample& sample = *header.add_samples();
    describe_source(i, *sample.mutable_source());
    sample.mutable_section_bytes()->Add(packed.section_bytes.begin(), packed.section_bytes.end());
    job.bytes += packed.bytes.size();
  }
  header.set_index(job.item.index());
  header.set_bytes(job.bytes);
}

void BatchMaker::add_payload(BatchJob& job) {
  if (job.item.has_slot() && job.bytes <= layout().bytes) {
    DenseSlot& slot = slots_[job.item.slot()];
    slot.forget();
    char* next = reinterpret_cast<char*>(slot.bytes);
    for (const PackedSample& sample : job.packed)
      next = std::copy(sample.bytes.begin(), sample.bytes.end(), next);
    job.responses.front().mutable_packed()->set_slot(job.item.slot());
  } else {
    add_chunks(job);
  }
  job.packed.clear();
}

}  // namespace starfeed
