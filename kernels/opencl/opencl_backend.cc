#include "kernels/opencl/opencl_backend.h"

#include <condition_variable>

#include "kernels/opencl/device.h"
#include "kernels/opencl/driver_thread.h"

namespace starfeed::opencl {
namespace {

constexpr std::chrono::minutes kCompileTime(10);

std::string mebibytes(size_t bytes) {
  return std::to_string(ceil_div<size_t>(bytes, 1 << 20)) + "MiB";
}

class OpenclBackend final : public Backend {
 public:
  OpenclBackend(const DeviceInfo& info, const Options& options, ThreadPool& pool)
      : name_(info.name), options_(options), pool_(pool) {
    try {
      device_ =
          threads_[0].within(kCompileTime, [=] { return std::make_shared<Device>(info, options); });
    } catch (const DeviceFailure& failure) {
      throw DeviceFailure("data_gen_device: " + name_ + " cannot be used: " + failure.what() +
                          ". Choose another device, or cpu.");
    }
    // A lone caller stays on the thread that made the context, as Oclgrind needs.
    for (size_t lane = Device::kLanes; lane-- > 0;) free_lanes_.push_back(lane);
  }

  ~OpenclBackend() override {
    try {
      if (failure_) {
        new std::shared_ptr<Device>(device_);  // Releasing its objects may hang or crash.
        return;
      }
      threads_[0].within(options_.timeout,
                         [device = std::move(device_)]() mutable { device.reset(); });
    } catch (const std::exception& exception) {
      options_.warn("cannot release " + name_ + ": " + exception.what());
    }
  }

  std::string identity() const override { return "opencl " + name_; }
  std::optional<std::string> failure() const override {
    const std::lock_guard lock(mutex_);
    return failure_;
  }
  std::unique_ptr<Renderer> make_renderer(const TargetSpec& spec, const RayTable& table) override;

  // A whole batch is one launch, unless the memory limit asks for several.
  void render(const Launch& empty, std::span<const SamplePlan> plans, const RenderOptions& options,
              const SampleSink& sink) {
    const CancellationScope scope(options.cancellation);
    for (size_t done = 0; done < plans.size();) {
      const auto launch = std::make_shared<Launch>(empty);
      launch->with_labels = options.with_labels;
      for (const SamplePlan& plan : plans.subspan(done)) {
        EncodedSample sample(plan, empty.shape());
        const BufferSizes sizes = launch->sizes_with(sample);
        if (!device_->can_hold(sizes)) {
          if (launch->samples() == 0) refuse_as_too_large(sizes);
          break;
        }
        launch->add(std::move(sample));
      }

      // The lane is free again before the samples are expanded, which takes the host longer.
      std::vector<SampleBuffers> samples = run(launch, options.times);
      pool_.parallel_for(std::ssize(samples), 1,
                         [&](int64_t i, int64_t /*end*/) { sink(done + i, samples[i].view()); });
      done += samples.size();
      const std::lock_guard lock(mutex_);
      spare_samples_.push_back(std::move(samples));
    }
  }

 private:
  [[noreturn]] void refuse_as_too_large(const BufferSizes& sizes) const {
    const size_t needed = Device::memory_for(sizes);
    throw DeviceFailure(
        needed > options_.memory_bytes
            ? "device_memory is too small for one patch on " + name_ + ": raise it to at least " +
                  mebibytes(needed) + ", or use a smaller patch, fewer rays or a coarser grid."
            : "one patch needs a buffer larger than the " + mebibytes(device_->largest_buffer()) +
                  " that " + name_ + " allows: use a smaller patch, fewer rays or a coarser grid.");
  }

  std::vector<SampleBuffers> run(const std::shared_ptr<const Launch>& launch, StageTimes* times) {
    std::unique_lock lock(mutex_);
    // A launch cannot be stopped, so this is the last chance.
    const auto is_ready = [&] { return failure_ || !free_lanes_.empty(); };
    while (!changed_.wait_for(lock, std::chrono::milliseconds(100), is_ready)) throw_if_cancelled();
    throw_if_cancelled();
    if (failure_) throw DeviceFailure(*failure_);
    const size_t lane = free_lanes_.back();
    free_lanes_.pop_back();
    const auto samples = std::make_shared<std::vector<SampleBuffers>>();
    if (!spare_samples_.empty()) {
      *samples = std::move(spare_samples_.back());
      spare_samples_.pop_back();
    }
    lock.unlock();

    std::optional<std::string> problem;
    try {
      if (!device_->is_prepared(*launch)) {
        threads_[lane].within(kCompileTime,
                              [device = device_, launch, lane] { device->prepare(*launch, lane); });
      }
      const StageTimes spent =
          threads_[lane].within(options_.timeout, [device = device_, launch, lane, samples] {
            return device->run(*launch, lane, *samples);
          });
      for (size_t i = 0; times != nullptr && i < kStageCount; ++i) (*times)[i] += spent[i];
    } catch (const std::exception& exception) {
      problem = exception.what();
    }

    // After any failure it is unknown what the resident tiles hold, so it ends all use of the
    // device, and spoils the other lane's launch too.
    lock.lock();
    if (problem && !failure_) {
      failure_ = name_ + " has failed (" + *problem +
                 "): restart the daemon. If it recurs, lower device_memory, raise device_timeout, "
                 "or choose another data_gen_device.";
    }
    free_lanes_.push_back(lane);
    changed_.notify_all();
    if (failure_) throw DeviceFailure(*failure_);
    return std::move(*samples);
  }

  const std::string name_;
  const Options options_;
  ThreadPool& pool_;
  std::array<DriverThread, Device::kLanes> threads_;
  std::shared_ptr<Device> device_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<size_t> free_lanes_;
  // Not a Recycler, whose leases a hung driver thread could keep beyond the back end's life.
  std::vector<std::vector<SampleBuffers>> spare_samples_;
  std::optional<std::string> failure_;
};

class OpenclRenderer final : public Renderer {
 public:
  OpenclRenderer(OpenclBackend& backend, const TargetSpec& spec, const RayTable& table)
      : backend_(backend), empty_(spec, table) {}

  void render(std::span<const SamplePlan> plans, const RenderOptions& options,
              const SampleSink& sink) override {
    backend_.render(empty_, plans, options, sink);
  }

 private:
  OpenclBackend& backend_;
  const Launch empty_;
};

std::unique_ptr<Renderer> OpenclBackend::make_renderer(const TargetSpec& spec,
                                                       const RayTable& table) {
  return std::make_unique<OpenclRenderer>(*this, spec, table);
}

}  // namespace

std::unique_ptr<Backend> make_backend(const DeviceInfo& info, const Options& options,
                                      ThreadPool& pool) {
  return std::make_unique<OpenclBackend>(info, options, pool);
}

}  // namespace starfeed::opencl
