#include "server/service/session.h"

#include <algorithm>

#include "server/cache/remote_pixels.h"
#include "server/pipeline/fingerprint.h"
#include "server/service/messages.h"

namespace starfeed {
namespace {

Recipe recipe_for(const Engine& engine, const v1::Open& open) {
  if (open.split() == v1::SPLIT_UNLABELLED && (open.with_labels() || open.given_labels()))
    throw ConfigError("the unlabelled split has no labels: remove with_labels, and any augmenter.");
  DataFacts facts = engine.data()->facts;
  facts.has_classes = facts.has_classes || open.given_labels();
  return stream_recipe(engine.config(), open.recipe_json(), facts);
}

// A slow batch is made in slices of about this long. That bounds its plans' memory, and other
// clients' wait.
constexpr double kSliceSeconds = 0.1;
constexpr size_t kLargestSlice = 64;
constexpr std::chrono::milliseconds kLongestHold(10);

}  // namespace

v1::StreamResponse failure_response(const Engine& engine, const Error& error) {
  ++engine.counters().errors[static_cast<size_t>(error.kind())];
  v1::StreamResponse response;
  *response.mutable_failure() = failure_of(error);
  return response;
}

Session::Session(Engine& engine, const v1::Open& open, std::shared_ptr<FairQueue::Client> client)
    : Session(engine, open, std::move(client), recipe_for(engine, open)) {}

Session::Session(Engine& engine, const v1::Open& open, std::shared_ptr<FairQueue::Client> client,
                 Recipe recipe)
    : engine_(engine),
      grant_(engine.admit(recipe,
                          {open.given_labels() ? 1 : engine.data()->channels(), open.with_labels(),
                           open.shared_memory(), open.given_labels()},
                          open.prefetch())),
      client_(std::move(client)),
      pipeline_(*engine.data(), engine.backend(), std::move(recipe), split_of(open.split()),
                open.given_labels() ? LabelsFrom::kClient : LabelsFrom::kData),
      maker_(pipeline_, engine.pool(), open) {
  constexpr size_t kLongestHost = 255;
  identity_.set_host(printable(open.client().host().substr(0, kLongestHost)));
  identity_.set_process(open.client().process());
  identity_.set_rank(open.client().rank());
  if (!open.shared_memory()) return;
  try {
    slots_.emplace(engine.descriptor_server(), slot_count(grant_.prefetch), maker_.layout().bytes);
    maker_.use_slots(*slots_);
  } catch (const RunError& error) {
    slots_problem_ = error.what();
  }
}

v1::StreamResponse Session::opened() const {
  v1::StreamResponse response;
  v1::Opened& opened = *response.mutable_opened();
  opened.set_recipe_json(recipe_json(pipeline_.recipe()));
  opened.set_fingerprint(pipeline_.fingerprint());
  opened.set_arithmetic_version(kArithmeticVersion);
  opened.set_backend(printable(backend_fingerprint(engine_.backend(), pipeline_.targets())));
  for (const ArrayLayout& layout : maker_.layout().arrays) *opened.add_arrays() = array_of(layout);
  for (const auto& target : pipeline_.targets()) {
    for (const auto& ray : target->rays())
      opened.mutable_rays()->Add(ray.end() - pipeline_.recipe().dimensions, ray.end());
  }
  if (const auto count = pipeline_.batch_count()) opened.set_batch_count(*count);
  for (const std::string& warning : pipeline_.warnings()) opened.add_warnings(printable(warning));
  opened.set_prefetch(grant_.prefetch);
  opened.set_shared_memory_problem(slots_problem_);
  if (slots_) {
    v1::SharedMemory& offer = *opened.mutable_shared_memory();
    offer.set_socket(engine_.descriptor_server().socket_name());
    offer.set_ticket(slots_->ticket());
    offer.set_slots(static_cast<uint32_t>(slots_->count()));
    offer.set_slot_bytes(maker_.layout().bytes);
  }
  return response;
}

std::optional<Error> Session::check_item(const v1::Fetch::Item& item) const {
  if (jobs_.size() >= grant_.prefetch)
    return RunError("over {} batches are in flight: wait for an answer first.", grant_.prefetch);
  const int most_labels = pipeline_.takes_labels() ? pipeline_.recipe().batch_size : 0;
  if (item.labels_size() > most_labels || (most_labels > 0 && item.labels().empty()))
    return RunError("an item has labels only with `given_labels`, and then from 1 to batch_size.");
  const auto pixels = static_cast<size_t>(volume(pipeline_.recipe().patch));
  for (const v1::Labels& labels : item.labels()) {
    if (labels.ids().size() > 8 * pixels || labels.lengths().size() > 4 * pixels ||
        labels.classes().by_id().size() > pixels) {
      return RunError(
          "the labels have more runs or classes than the patch has pixels: send one patch.");
    }
  }
  if (!item.has_slot()) return std::nullopt;
  if (!slots_ || item.slot() >= slots_->count())
    return RunError("slot {} is unknown: the stream has {}.", item.slot(),
                    slots_ ? slots_->count() : 0);
  const bool busy = std::ranges::any_of(jobs_, [&](const auto& job) {
    return job->item.has_slot() && job->item.slot() == item.slot();
  });
  if (busy)
    return RunError("slot {} is already being filled: wait for it, or name another.", item.slot());
  return std::nullopt;
}

void Session::handle(v1::StreamRequest request) {
  request.DiscardUnknownFields();
  const MutexLock lock(mutex_);
  if (finishing_ || cancelled_) return;
  if (!request.has_fetch()) return end_with(RunError("only `fetch` may follow `open`."));
  if (pipeline_.has_remote_pixels() && (served_ == 0 || has_fetched_lately()) &&
      jobs_.size() + request.fetch().items_size() <= grant_.prefetch)
    fetch_ahead(request.fetch());
  for (v1::Fetch::Item& item : *request.mutable_fetch()->mutable_items()) {
    if (const std::optional<Error> error = check_item(item)) return end_with(*error);
    jobs_.push_back(std::make_shared<Job>(Job{{std::move(item)}}));
    submit(jobs_.back(), FairQueue::Place::kBack);
  }
}

void Session::fetch_ahead(const v1::Fetch& fetch) {
  const auto task = [self = shared_from_this(), fetch] {
    try {
      const CancellationScope scope(&self->cancelled_);
      for (const v1::Fetch::Item& item : fetch.items()) self->pipeline_.fetch_ahead(item.index());
    } catch (const std::exception&) {
      return 0.0;  // The batch itself reports it.
    }
    return 0.0;
  };
  engine_.submit(client_, task, FairQueue::Place::kFront);
}

void Session::submit(const std::shared_ptr<Job>& job, FairQueue::Place place) {
  engine_.submit(
      client_, [self = shared_from_this(), job] { return self->run(job); }, place);
}

void Session::end_with(const Error& error) {
  jobs_.push_back(std::make_shared<Job>());
  jobs_.back()->state = Job::State::kDone;
  jobs_.back()->responses = {failure_response(engine_, error)};
  finishing_ = true;
  changed_.notify_one();
}

void Session::refuse_more(const Error& error) {
  const MutexLock lock(mutex_);
  if (!finishing_ && !cancelled_) end_with(error);
}

void Session::finish() {
  const MutexLock lock(mutex_);
  finishing_ = true;
  changed_.notify_one();
}

void Session::cancel() {
  const MutexLock lock(mutex_);
  cancelled_ = true;
  changed_.notify_one();
}

Session::Round Session::take_round(const std::shared_ptr<Job>& job) {
  // Half of what is in flight, so that one round is computed while the other is fetched.
  const size_t fitting = kLargestSlice / pipeline_.recipe().batch_size;
  const size_t most =
      engine_.device().is_opencl() ? std::min<size_t>(ceil_div(grant_.prefetch, 2U), fitting) : 1;
  Round round{job};
  job->state = Job::State::kTaken;
  for (const std::shared_ptr<Job>& other : jobs_) {
    if (round.size() >= most || other->state != Job::State::kWaiting) continue;
    other->state = Job::State::kTaken;
    round.push_back(other);
  }
  return round;
}

double Session::run(const std::shared_ptr<Job>& job) {
  MutexLock lock(mutex_);
  if (cancelled_ || job->state != Job::State::kWaiting) return 0;
  const Round round = take_round(job);
  // A device wants large launches, and its time here is mostly a wait for its turn.
  const size_t slice = engine_.device().is_opencl() ? kLargestSlice : slice_;
  const size_t before = job->samples;
  lock.unlock();
  const auto started = std::chrono::steady_clock::now();
  StageTimes times{};
  try {
    const CancellationScope scope(&cancelled_);
    make(round, slice, times);
  } catch (const Cancelled&) {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;
  engine_.counters().batch_seconds += taken.count();
  for (size_t i = 0; i < kStageCount; ++i) engine_.counters().stage_seconds[i] += times[i];
  const double fitting =
      kSliceSeconds * static_cast<double>(job->samples - before) / std::max(taken.count(), 1e-6);
  const bool goes_on = !job->is_whole;  // Only one that is alone in its round can be too large.
  lock.lock();
  slice_ = static_cast<size_t>(std::clamp<double>(fitting, 1, kLargestSlice));
  for (const auto& each : round) each->state = goes_on ? Job::State::kWaiting : Job::State::kDone;
  const bool first = !jobs_.empty() && jobs_.front()->is_done();
  lock.unlock();
  if (goes_on) submit(job, FairQueue::Place::kFront);
  if (first) changed_.notify_one();
  return taken.count();
}

void Session::make(const Round& round, size_t most_samples, StageTimes& times) {
  std::vector<BatchJob*> jobs;
  for (const auto& job : round) jobs.push_back(job.get());
  try {
    maker_.make(jobs, most_samples, times);
  } catch (const Cancelled&) {
    throw;
  } catch (const std::exception& exception) {
    if (round.size() == 1) {
      jobs[0]->responses = {failure_response(engine_, as_error(exception))};
      jobs[0]->is_whole = true;
    }
  }
  // The batches before one that fails are still due.
  for (const auto& job : round) {
    if (round.size() > 1 && !job->is_whole) make({job}, most_samples, times);
  }
}

bool Session::can_hold_back() const {
  if (served_ == 0 || grant_.prefetch < 4 || jobs_.empty() || !jobs_.front()->is_dense())
    return false;
  const auto first_unmade = std::ranges::find_if_not(jobs_, &Job::is_done);
  return jobs_.end() - first_unmade > grant_.prefetch / 2;
}

std::vector<v1::StreamResponse> Session::next_responses() {
  MutexLock lock(mutex_);
  while (!cancelled_ && !(jobs_.empty() ? finishing_ : jobs_.front()->is_done()))
    changed_.wait(lock);
  const auto deadline = std::chrono::steady_clock::now() + kLongestHold;
  while (!cancelled_ && can_hold_back()) {
    if (changed_.wait_until(lock, deadline) == std::cv_status::timeout) break;
  }
  std::vector<v1::StreamResponse> responses;
  // Slots that are ready together share a message. Packed batches go one at a time, so that a
  // client that stops reading holds only one beyond its prefetch.
  while (!cancelled_ && !jobs_.empty() && jobs_.front()->is_done()) {
    Job& job = *jobs_.front();
    const v1::StreamResponse& head = job.responses.front();
    if (!responses.empty() && !(responses.front().has_filled() && head.has_filled())) break;
    if (head.has_failure()) {
      cancelled_ = true;
    } else {
      Counters& counters = engine_.counters();
      const bool is_in_slot = head.has_filled() || head.packed().has_slot();
      Counters::Sent& sent = is_in_slot ? counters.shared : counters.packed;
      ++sent.batches;
      sent.patches += job.samples;
      sent.bytes += job.bytes;
      ++served_;
      patch_rate_.add(static_cast<double>(job.samples));
      transport_ = is_in_slot ? "shm" : "grpc";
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
  status.set_split(static_cast<v1::Split>(pipeline_.split()));
  std::string text =
      fmt::format("{} x {}", recipe.batch_size, format_shape(recipe.spatial(recipe.patch)));
  for (const auto& target : pipeline_.targets()) {
    text += ", " + target->description();
    *status.add_targets() = engine_.status_of(*target);
  }
  status.set_description(text);
  *status.mutable_client() = identity_;
  const MutexLock lock(mutex_);
  status.set_transport(std::string(transport_));
  status.set_batches_served(served_);
  status.set_patches_per_second(patch_rate_.per_second());
  return status;
}

}  // namespace starfeed
