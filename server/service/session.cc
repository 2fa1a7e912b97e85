#include "server/service/session.h"

#include <algorithm>

#include "server/common/machine.h"
#include "server/service/messages.h"

namespace starfeed {
namespace {

constexpr uint32_t kMostPrefetch = 64;
// Slots beyond those in flight: the batch in use, and the one that a loop holds until it has the
// next.
constexpr uint32_t kLentSlots = 2;
// The client lends out no slot of its last two.
constexpr uint32_t kFewestSlots = kLentSlots + 2;

DataFacts facts_for(const Engine& engine, const v1::Open& open) {
  DataFacts facts = engine.data()->facts;
  facts.has_classes = facts.has_classes || open.given_labels();
  return facts;
}

BatchPlan plan_of(Pipeline& pipeline, const v1::Fetch::Item& item) {
  if (!pipeline.takes_labels()) return pipeline.plan(item.index());
  std::vector<GivenLabels> labels;
  for (const v1::Labels& message : item.labels()) labels.push_back(labels_of(message));
  return pipeline.plan(item.index(), labels);
}

void describe_source(const Recipe& recipe, const BatchPlan& plan, size_t i, v1::Source& source) {
  source = source_of(*plan.sources[i]);
  for (const int position : recipe.spatial(plan.samples[i].geometry.origin)) {
    source.add_origin(position);
  }
}

}  // namespace

v1::StreamResponse failure_response(const Error& error) {
  v1::StreamResponse response;
  *response.mutable_failure() = failure_of(error);
  return response;
}

Session::Session(Engine& engine, const v1::Open& open)
    : engine_(engine),
      pipeline_(*engine.data(), engine.backend(),
                stream_recipe(engine.config(), open.recipe_json(), facts_for(engine, open)),
                split_of(open.split()),
                open.given_labels() ? LabelsFrom::kClient : LabelsFrom::kData),
      writer_(pipeline_, engine.pool(), open.with_labels()),
      prefetch_(choose_prefetch(open.prefetch())) {
  if (!open.shared_memory()) return;
  try {
    slots_.emplace(engine.tickets(), std::max(prefetch_ + kLentSlots, kFewestSlots),
                   writer_.dense_bytes());
  } catch (const RunError& error) {
    slots_problem_ = error.what();
  }
}

uint32_t Session::choose_prefetch(uint32_t wanted) const {
  const auto bytes = static_cast<double>(writer_.dense_bytes());
  const double chosen = wanted > 0 ? wanted : writer_.usual_prefetch();
  static const double kMemory = usable_memory_bytes();
  const double free = kMemory - static_cast<double>(engine_.data()->bytes_in_memory());
  const double fitting = free / bytes - kLentSlots;
  if (free / bytes < kFewestSlots) {
    throw ConfigError(
        "a batch takes {}, and a stream needs room for {} of them in the daemon's {} "
        "of memory: lower batch_size, patch_size or n_rays, or use a coarser grid.",
        format_bytes(bytes), kFewestSlots, format_bytes(free));
  }
  return static_cast<uint32_t>(std::min({chosen, fitting, double{kMostPrefetch}}));
}

v1::StreamResponse Session::opened() const {
  v1::StreamResponse response;
  v1::Opened& opened = *response.mutable_opened();
  opened.set_recipe_json(recipe_json(pipeline_.recipe()));
  opened.set_fingerprint(pipeline_.fingerprint());
  for (const ArrayLayout& layout : writer_.arrays()) {
    v1::Array& array = *opened.add_arrays();
    array.set_name(std::string(layout.name));
    array.set_dtype(std::string(layout.dtype));
    array.mutable_shape()->Add(layout.shape.begin(), layout.shape.end());
    array.set_offset(layout.offset);
  }
  for (const Ray& ray : pipeline_.spec().rays) {
    opened.mutable_rays()->Add(ray.end() - pipeline_.spec().dimensions, ray.end());
  }
  opened.set_distances(writer_.distances().data(), writer_.distances().size());
  if (const auto count = pipeline_.batch_count()) opened.set_batch_count(*count);
  opened.set_separate_dist_mask(pipeline_.recipe().shape_completion);
  opened.set_prefetch(prefetch_);
  opened.set_shared_memory_problem(slots_problem_);
  if (slots_) {
    v1::SharedMemory& offer = *opened.mutable_shared_memory();
    offer.set_socket(engine_.tickets().socket_name());
    offer.set_ticket(slots_->ticket());
    offer.set_slots(static_cast<uint32_t>(slots_->count()));
    offer.set_slot_bytes(writer_.dense_bytes());
  }
  return response;
}

std::optional<Error> Session::objection(const v1::Fetch::Item& item) const {
  if (jobs_.size() >= prefetch_) return RunError("over {} batches are in flight.", prefetch_);
  const int most_labels = pipeline_.takes_labels() ? pipeline_.recipe().batch_size : 0;
  if (item.labels_size() > most_labels || (most_labels > 0 && item.labels().empty()))
    return RunError("an item has labels only with `given_labels`, and then from 1 to batch_size.");
  if (!item.has_slot()) return std::nullopt;
  if (!slots_ || item.slot() >= slots_->count())
    return RunError("slot {} is unknown.", item.slot());
  const bool busy = std::any_of(jobs_.begin(), jobs_.end(), [&](const auto& job) {
    return job->item.has_slot() && job->item.slot() == item.slot();
  });
  if (busy) return RunError("slot {} is already being filled.", item.slot());
  return std::nullopt;
}

void Session::handle(const v1::StreamRequest& request) {
  const std::lock_guard lock(mutex_);
  const auto refuse = [&](const Error& error) {
    jobs_.push_back(std::make_shared<Job>(Job{{}, true, 0, {failure_response(error)}}));
    finishing_ = true;
    changed_.notify_one();
  };
  if (finishing_ || cancelled_) return;
  if (!request.has_fetch()) return refuse(RunError("only `fetch` may follow `open`."));
  for (const v1::Fetch::Item& item : request.fetch().items()) {
    if (const std::optional<Error> error = objection(item)) return refuse(*error);
    jobs_.push_back(std::make_shared<Job>(Job{item, false, 0, {}}));
    engine_.pool().submit([self = shared_from_this(), job = jobs_.back()] { self->run(*job); });
  }
}

void Session::finish() {
  const std::lock_guard lock(mutex_);
  finishing_ = true;
  changed_.notify_one();
}

void Session::cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  changed_.notify_one();
}

void Session::run(Job& job) {
  std::unique_lock lock(mutex_);
  if (cancelled_) return;
  lock.unlock();
  try {
    make(job);
  } catch (const std::exception& exception) {
    job.responses = {failure_response(as_error(exception))};
  }
  lock.lock();
  job.done = true;
  const bool first = !jobs_.empty() && jobs_.front()->done;
  lock.unlock();
  if (first) changed_.notify_one();
}

void Session::make(Job& job) {
  const BatchPlan plan = plan_of(pipeline_, job.item);
  job.samples = plan.samples.size();
  v1::StreamResponse header;
  if (job.item.has_slot()) {
    writer_.write_dense(plan, slots_->slot(job.item.slot()));
    v1::Filled::Batch& batch = *header.mutable_filled()->add_batches();
    batch.set_index(job.item.index());
    batch.set_slot(job.item.slot());
    for (size_t i = 0; i < job.samples; ++i) {
      describe_source(pipeline_.recipe(), plan, i, *batch.add_sources());
    }
    job.responses.push_back(std::move(header));
    return;
  }

  std::vector<PackedSample> samples = writer_.write_packed(plan);
  v1::Packed& packed = *header.mutable_packed();
  packed.set_index(job.item.index());
  job.responses.emplace_back();
  for (size_t i = 0; i < job.samples; ++i) {
    v1::Packed::Sample& sample = *packed.add_samples();
    describe_source(pipeline_.recipe(), plan, i, *sample.mutable_source());
    sample.set_foreground_spans(samples[i].foreground_spans);
    sample.set_ignored_spans(samples[i].ignored_spans);
    sample.set_step_bytes(samples[i].step_bytes);
    sample.set_label_runs(samples[i].label_runs);
    sample.set_class_runs(samples[i].class_runs);
    for (std::string& chunk : samples[i].chunks) {
      packed.set_bytes(packed.bytes() + chunk.size());
      job.responses.emplace_back().set_chunk(std::move(chunk));
    }
  }
  job.responses.front() = std::move(header);
}

std::vector<v1::StreamResponse> Session::next_responses() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock,
                [&] { return cancelled_ || (jobs_.empty() ? finishing_ : jobs_.front()->done); });
  std::vector<v1::StreamResponse> responses;
  // Slots that are ready together share a message. Packed batches go one at a time, so that a
  // client that stops reading holds only one beyond its prefetch.
  while (!cancelled_ && !jobs_.empty() && jobs_.front()->done) {
    Job& job = *jobs_.front();
    const v1::StreamResponse& head = job.responses.front();
    if (!responses.empty() && !(responses.front().has_filled() && head.has_filled())) break;
    if (head.has_failure()) {
      cancelled_ = true;
    } else {
      ++served_;
      patch_rate_.add(static_cast<double>(job.samples));
      transport_ = head.has_filled() ? "shm" : "grpc";
    }
    if (responses.empty()) {
      responses = std::move(job.responses);
    } else {
      responses.front().MergeFrom(head);
    }
    jobs_.pop_front();
  }
  return responses;
}

v1::StreamStatus Session::status() const {
  const Recipe& recipe = pipeline_.recipe();
  v1::StreamStatus status;
  status.set_split(pipeline_.split() == Split::kTrain ? v1::SPLIT_TRAIN : v1::SPLIT_VALIDATION);
  status.set_recipe(fmt::format("{} x {}, {} rays", recipe.batch_size,
                                format_shape(recipe.spatial(recipe.patch)), recipe.ray_count));
  const std::lock_guard lock(mutex_);
  status.set_transport(std::string(transport_));
  status.set_batches_served(served_);
  status.set_patches_per_second(patch_rate_.per_second());
  return status;
}

}  // namespace starfeed
