#include "kernels/opencl/device.h"

#include "kernels/opencl/enqueue_kernels.h"
#include "kernels/opencl/program_cache.h"

namespace starfeed::opencl {
namespace {

// Half of the memory is for resident data, and the streams share the other half.
constexpr size_t kCacheParts = 2;
constexpr size_t kStreamParts = 2 * Device::kStreams;

}  // namespace

Device::Device(const DeviceInfo& info, const Options& options)
    : context_(cl::Device(static_cast<cl_device_id>(info.handle))),
      device_(context_.getInfo<CL_CONTEXT_DEVICES>().at(0)),
      has_doubles_(device_.getInfo<CL_DEVICE_EXTENSIONS>().find("cl_khr_fp64") !=
                   std::string::npos),
      largest_buffer_(device_.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>()),
      stream_bytes_(options.memory_bytes / kStreamParts),
      one_patch_bytes_(std::max(stream_bytes_, options.may_stretch ? info.memory_bytes / 4 : 0)),
      streams_{DeviceStream(context_, device_), DeviceStream(context_, device_)},
      queue_(context_, device_, CL_QUEUE_PROFILING_ENABLE),
      tiles_(queue_, std::min(options.memory_bytes / kCacheParts, largest_buffer_)) {
  if (device_.getInfo<CL_DEVICE_ENDIAN_LITTLE>() == CL_FALSE ||
      device_.getInfo<CL_DEVICE_MAX_WORK_GROUP_SIZE>() < kGroupSize) {
    throw DeviceFailure("it is big-endian, or its work-groups are too small");
  }
  std::vector<cl::Kernel> kernels;
  load_program(context_, device_, options).createKernels(&kernels);
  for (const cl::Kernel& kernel : kernels) {
    kernels_[kernel.getInfo<CL_KERNEL_FUNCTION_NAME>()] = kernel;
  }
}

bool Device::can_hold(const BufferSizes& sizes, bool is_one_patch) const {
  return total(sizes) <= (is_one_patch ? one_patch_bytes_ : stream_bytes_) &&
         sizes[kUploads] <= stream_bytes_ && std::ranges::max(sizes) <= largest_buffer_;
}

size_t Device::memory_for(const BufferSizes& sizes) { return total(sizes) * kStreamParts; }

void Device::fit(BufferSet& buffers, const Launch& launch) const {
  buffers.fit(launch.sizes(), can_hold(launch.sizes(), false) ? stream_bytes_ : one_patch_bytes_);
}

bool Device::is_prepared(const Launch& launch) const {
  const auto is_compiled = [&](const Fourier::Size& size) { return fourier_.is_prepared(size); };
  return (products_.is_prepared() || !launch.needs_products()) &&
         std::ranges::all_of(launch.fourier_sizes(), is_compiled);
}

// On the stream's own queue, so that other recipes go on meanwhile.
void Device::prepare(const Launch& launch, size_t stream_index) {
  DeviceStream& stream = streams_[stream_index];
  BufferSet& buffers = stream.buffers();
  fit(buffers, launch);
  if (launch.needs_products())
    products_.prepare(stream.queue(), buffers[kScratchA], buffers[kScratchB]);
  for (const Fourier::Size& size : launch.fourier_sizes()) {
    fourier_.prepare(stream.queue(), size, buffers[kScratchA], buffers[kScratchB]);
  }
}

StageTimes Device::run(const Launch& launch, size_t stream_index,
                       std::vector<DownloadedSample>& out) {
  DeviceStream& stream = streams_[stream_index];
  fit(stream.buffers(), launch);
  cl::Event computed;
  {
    const MutexLock lock(mutex_);
    const ResidentPages resident =
        tiles_.make_resident(launch.footprints(), stream.buffers().staging(kUploads));
    const LaunchTables tables = launch.tables(resident);
    Commands commands{queue_, kernels_, fourier_, tiles_.memory(), launch, stream};
    commands.upload(tables, resident.fresh.size());
    commands.read_windows(tables);
    commands.apply_intensity(tables.schedule);
    commands.add_results();
    computed = commands.last;
    queue_.flush();
  }
  stream.download(launch, computed, out);
  return stream.settle_events();
}

}  // namespace starfeed::opencl
