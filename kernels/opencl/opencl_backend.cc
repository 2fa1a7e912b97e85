#include "kernels/opencl/opencl_backend.h"

#include <condition_variable>

#include "kernels/base/mutex.h"
#include "kernels/base/object_pool.h"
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
  OpenclBackend(const DeviceInfo& info, const Options& options, ThreadPool& pool,
                DeviceTargetMakers makers)
      : Backend(pool), name_(info.name), options_(options), makers_(std::move(makers)) {
    try {
      device_ =
          threads_[0].within(kCompileTime, [=] { return std::make_shared<Device>(info, options); });
    } catch (const DeviceFailure& failure) {
      throw DeviceFailure("data_gen_device: " + name_ + " cannot be used: " + failure.what() +
                          ". Choose another device, or cpu.");
    }
    // A lone caller stays on the thread that made the context, as Oclgrind needs.
    for (size_t stream = Device::kStreams; stream-- > 0;) free_streams_.push_back(stream);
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

  // The number rises whenever these kernels alone round otherwise.
  std::string identity() const override { return "opencl 2 " + name_; }
  std::optional<std::string> failure() const override {
    const MutexLock lock(mutex_);
    return failure_;
  }
  bool has_device_kernels(const Target& target) const override {
    const auto maker = makers_.find(target.name());
    return maker != makers_.end() && (!maker->second.needs_doubles || device_->has_doubles());
  }
  Renderer make_renderer(const PatchSpec& patch, const Targets& device_targets) override {
    Launch empty(patch, device_->launch_bytes());
    for (const auto& target : device_targets)
      empty.targets.push_back(makers_.at(target->name()).make(*target, empty));
    return std::bind_front(&OpenclBackend::render, this, std::move(empty));
  }

 private:
  // All plans are one launch, unless the memory limit asks for several.
  void render(const Launch& empty, std::span<const SamplePlan> plans, const RenderOptions& options,
              const SampleSink& sink) {
    const CancellationScope scope(options.cancellation);
    for (size_t done = 0; done < plans.size();) {
      const auto launch = std::make_shared<Launch>(empty);
      launch->with_labels = options.with_labels;
      for (const SamplePlan& plan : plans.subspan(done)) {
        DevicePlan sample(plan, empty.shape());
        const BufferSizes sizes = launch->sizes_with(sample);
        if (!device_->can_hold(sizes, launch->samples() == 0)) {
          if (launch->samples() == 0) refuse_as_too_large(sizes);
          break;
        }
        launch->add(std::move(sample));
      }

      // The stream is free again before the samples are expanded, which takes the host longer.
      const auto samples = run(launch, options.times);
      pool().parallel_for(std::ssize(*samples), 1, [&](int64_t i, int64_t /*end*/) {
        const DownloadedSample& sample = (*samples)[i];
        sink(done + i, {sample.image, sample.labels, sample.targets});
      });
      done += samples->size();
    }
  }

  [[noreturn]] void refuse_as_too_large(const BufferSizes& sizes) const {
    const size_t needed = Device::memory_for(sizes);
    throw DeviceFailure(
        needed > options_.memory_bytes
            ? "device_memory is too small for one patch on " + name_ + ": raise it to at least " +
                  mebibytes(needed) + ", or use a smaller patch, fewer rays or a coarser grid."
            : "one patch needs a buffer larger than the " + mebibytes(device_->largest_buffer()) +
                  " that " + name_ + " allows: use a smaller patch, fewer rays or a coarser grid.");
  }

  std::shared_ptr<std::vector<DownloadedSample>> run(const std::shared_ptr<const Launch>& launch,
                                                     StageTimes* times) {
    MutexLock lock(mutex_);
    // A launch cannot be stopped, so this is the last chance.
    for (throw_if_cancelled(); !failure_ && free_streams_.empty(); throw_if_cancelled())
      changed_.wait_for(lock, std::chrono::milliseconds(100));
    if (failure_) throw DeviceFailure(*failure_);
    const size_t stream = free_streams_.back();
    free_streams_.pop_back();
    lock.unlock();
    auto samples = samples_.acquire();

    std::optional<std::string> problem;
    try {
      if (!device_->is_prepared(*launch)) {
        threads_[stream].within(
            kCompileTime, [device = device_, launch, stream] { device->prepare(*launch, stream); });
      }
      const StageTimes spent =
          threads_[stream].within(options_.timeout, [device = device_, launch, stream, samples] {
            return device->run(*launch, stream, *samples);
          });
      for (size_t i = 0; times != nullptr && i < kStageCount; ++i) (*times)[i] += spent[i];
    } catch (const std::exception& exception) {
      problem = exception.what();
    }

    // After any failure it is unknown what the resident tiles hold, so it ends all use of the
    // device, and spoils the other stream's launch too.
    lock.lock();
    if (problem && !failure_) {
      failure_ = name_ + " has failed (" + *problem +
                 "): restart the daemon. If it recurs, lower device_memory, raise device_timeout, "
                 "or choose another data_gen_device.";
    }
    free_streams_.push_back(stream);
    changed_.notify_all();
    if (failure_) throw DeviceFailure(*failure_);
    return samples;
  }

  const std::string name_;
  const Options options_;
  const DeviceTargetMakers makers_;
  ObjectPool<std::vector<DownloadedSample>> samples_;
  std::array<DriverThread, Device::kStreams> threads_;
  std::shared_ptr<Device> device_;

  mutable Mutex mutex_;
  std::condition_variable changed_;
  std::vector<size_t> free_streams_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::string> failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Backend> make_backend(const DeviceInfo& info, const Options& options,
                                      ThreadPool& pool, DeviceTargetMakers makers) {
  return std::make_unique<OpenclBackend>(info, options, pool, std::move(makers));
}

}  // namespace starfeed::opencl
