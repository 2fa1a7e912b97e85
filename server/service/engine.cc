#include "server/service/engine.h"

#include <spdlog/spdlog.h>

#include "server/common/resource_limits.h"
#include "server/common/text.h"
#include "server/config/presets.h"
#include "server/dataset/load_dataset.h"
#include "server/pipeline/fingerprint.h"
#include "server/pipeline/pipeline.h"
#include "server/self_test/conformance.h"
#include "server/service/data_summary.h"

namespace starfeed {

Engine::Engine(Config config, DataDevice device)
    : config_(std::move(config)), device_(std::move(device)), pool_(config_.thread_count()) {}

std::string Engine::describe_device() const {
  return device_.description(pool_.size()) +
         " makes the batches; the training device is chosen elsewhere, by your framework";
}

std::optional<std::string> Engine::device_failure() const {
  return ready_ ? backend_->failure() : std::nullopt;
}

void Engine::load() {
  if (device_.is_opencl()) report("preparing the OpenCL kernels");
  backend_ = device_.open(pool_);
  report("loading the data");
  const auto progress = [this, log = logged_progress()](const std::string& activity) {
    log(activity);
    const MutexLock lock(mutex_);
    activity_ = activity;
  };
  data_ = load_dataset(config_, pool_, progress);
  const Pipeline trial(data_, *backend_, stream_recipe(config_, "", data_.facts), Split::kTrain);
  const Recipe& recipe = trial.recipe();
  spdlog::info("loaded {} for training and {} for validation: {}, {}, {}",
               count_of(std::ssize(data_.train), "image"), data_.validation.size(),
               count_of(data_.channels(), "channel"), count_of(data_.object_count(), "object"),
               format_bytes(static_cast<double>(data_.bytes_in_memory() + data_.bytes_in_cache())));
  if (const int64_t count = data_.unlabelled_file_count(); count > 0)
    spdlog::info("{} without a mask, for the split unlabelled", count_of(count, "image"));
  for (int i = 0; data_.facts.sources.size() > 1 && i < std::ssize(data_.facts.sources); ++i)
    spdlog::info("source {}: {}", data_.facts.sources[i].name, data_.describe_source(i));
  if (const auto& [z, y, x] = recipe.anisotropy; recipe.anisotropy_is_measured)
    spdlog::info("anisotropy: auto is [{:.3g}, {:.3g}, {:.3g}]", z, y, x);
  if (const ImageKind kind = data_.facts.kind; recipe.preset_is_chosen)
    spdlog::info("augment: auto is {}, as {}", name_of(kind), reason_for(kind));
  for (const SourceFacts& source : data_.facts.sources) {
    if (recipe.preset_is_chosen && !source.augment && source.kind != data_.facts.kind)
      spdlog::info("for the source {}, it is {}", source.name, name_of(source.kind));
  }
  for (const std::string& warning : trial.warnings()) spdlog::warn("{}", printable(warning));
  if (data_.facts.has_classes && recipe.class_count == 0) {
    spdlog::warn("data.classes is set but n_classes is not, so batches have no prob_class");
  }
  if (device_.is_opencl()) {
    // Drivers finish compiling at the first launch, so this is the warm-up too.
    report("compiling the steps, and checking the device's results against the CPU's");
    check_recipe(data_, recipe, *backend_, pool_);
  }
  targets_ = trial.targets();
  data_summary_ = data_summary(data_, config_);
  recipe_fingerprint_ = recipe_fingerprint(recipe);
  constexpr double kShare = 0.85;  // The rest is for the process, gRPC and drivers.
  const std::optional<uint64_t>& limit = config_.service.limits.stream_memory;
  stream_memory_ =
      limit ? static_cast<double>(*limit)
            : kShare * (usable_memory_bytes() - static_cast<double>(data_.bytes_in_memory()));
  ready_ = true;
}

MemoryBudget::Grant Engine::admit(const Recipe& recipe, StreamOptions shape, uint32_t wanted) {
  shape.threads = pool_.size();
  const StreamMemory memory = stream_memory(recipe, shape);
  if (wanted == 0) wanted = memory.usual_prefetch;
  wanted = std::min(wanted, static_cast<uint32_t>(config_.service.limits.prefetch));
  return budget_.admit(stream_memory_, wanted, memory.bytes);
}

void Engine::submit(const std::shared_ptr<FairQueue::Client>& client, FairQueue::Task task,
                    FairQueue::Place place) {
  queue_.push(client, std::move(task), place);
  pool_.submit([this] { queue_.run_next(); });
}

void Engine::report(const std::string& activity) {
  const MutexLock lock(mutex_);
  activity_ = activity;
  spdlog::info("{}", activity_);
}

std::string Engine::activity() const {
  const MutexLock lock(mutex_);
  return activity_;
}

DescriptorServer& Engine::descriptor_server() {
  const MutexLock lock(mutex_);
  if (!descriptor_server_) descriptor_server_ = std::make_unique<DescriptorServer>();
  return *descriptor_server_;
}

v1::TargetStatus Engine::status_of(const Target& target) const {
  v1::TargetStatus status;
  status.set_name(std::string(target.name()));
  status.set_device(backend_->has_device_kernels(target) ? device_.name() : "cpu");
  return status;
}

v1::GetStatusResponse Engine::status() const {
  using Status = v1::GetStatusResponse;
  static const std::string kBootId = boot_id();
  Status status;
  status.set_version(STARFEED_VERSION);
  status.set_protocol(v1::PROTOCOL_CURRENT);
  status.set_instance(instance_);
  status.set_boot_id(kBootId);
  status.set_device(describe_device());
  status.set_uses_gpu(device_.is_gpu());
  status.set_uptime_seconds(uptime().count());
  status.set_batches_served(counters_.shared.batches + counters_.packed.batches);
  if (!ready_) {
    status.set_state(Status::STATE_LOADING);
    status.set_activity(activity());
    return status;
  }
  status.set_state(draining_ ? Status::STATE_DRAINING : Status::STATE_SERVING);
  if (const std::optional<std::string> failure = device_failure()) {
    status.set_state(Status::STATE_FAILED);
    status.set_activity(printable(*failure));
  }
  status.set_recipe_fingerprint(recipe_fingerprint_);
  *status.mutable_data() = data_summary_;
  for (const auto& target : targets_) *status.add_targets() = status_of(*target);
  return status;
}

}  // namespace starfeed
