#include "kernels/opencl/device.h"

#include "kernels/opencl/commands.h"
#include "kernels/opencl/program_cache.h"

namespace starfeed::opencl {
namespace {

// Half of the memory is for resident data, and the lanes share the other half.
constexpr size_t kCacheParts = 2;
constexpr size_t kLaneParts = 2 * Device::kLanes;

}  // namespace

Device::Device(const DeviceInfo& info, const Options& options)
    : context_(cl::Device(static_cast<cl_device_id>(info.handle))),
      device_(context_.getInfo<CL_CONTEXT_DEVICES>().at(0)),
      largest_buffer_(device_.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>()),
      lane_bytes_(options.memory_bytes / kLaneParts),
      lanes_{Lane(context_, device_), Lane(context_, device_)},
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

bool Device::can_hold(const BufferSizes& sizes) const {
  return total(sizes) <= lane_bytes_ &&
         *std::max_element(sizes.begin(), sizes.end()) <= largest_buffer_;
}

size_t Device::memory_for(const BufferSizes& sizes) { return total(sizes) * kLaneParts; }

bool Device::is_prepared(const Launch& launch) const {
  const std::set<Vec3>& shapes = launch.fourier_shapes();
  return (products_.is_prepared() || !launch.needs_products()) &&
         std::all_of(shapes.begin(), shapes.end(),
                     [&](const Vec3& shape) { return fourier_.is_prepared(shape); });
}

// On the lane's own queue, so that other recipes go on meanwhile.
void Device::prepare(const Launch& launch, size_t lane_index) {
  Lane& lane = lanes_[lane_index];
  BufferSet& buffers = lane.buffers();
  buffers.fit(launch.sizes(), lane_bytes_);
  if (launch.needs_products())
    products_.prepare(lane.queue(), buffers[kScratchA], buffers[kScratchB]);
  for (const Vec3& shape : launch.fourier_shapes()) {
    fourier_.prepare(lane.queue(), shape, buffers[kScratchA], buffers[kScratchB]);
  }
}

StageTimes Device::run(const Launch& launch, size_t lane_index, std::vector<SampleBuffers>& out) {
  Lane& lane = lanes_[lane_index];
  lane.buffers().fit(launch.sizes(), lane_bytes_);
  {
    const std::lock_guard lock(mutex_);
    const Residence residence =
        tiles_.make_resident(launch.footprints(), lane.buffers().staging(kUploads));
    const LaunchTables tables = launch.tables(residence);
    Commands commands{queue_, kernels_, fourier_, tiles_.memory(), launch, lane};
    commands.upload(tables, residence.fresh.size());
    commands.read_windows(tables);
    commands.apply_intensity(tables.schedule);
    commands.make_targets();
    queue_.flush();
  }
  lane.download(launch, lane.events(Stage::kProbability).back(), out);
  return lane.settle_events();
}

}  // namespace starfeed::opencl
