#include "kernels/opencl/device.h"

#include <cstring>

#include "kernels/opencl/program_cache.h"

namespace starfeed::opencl {
namespace {

// Half of the memory is for resident data, and the lanes share the other half.
constexpr size_t kCacheParts = 2;
constexpr size_t kLaneParts = 2 * Device::kLanes;

size_t whole_groups(size_t items) { return round_up<size_t>(items, kGroupSize); }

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

StageTimes Device::run(const Launch& launch, size_t lane_index, std::vector<SampleBuffers>& out) {
  Lane& lane = lanes_[lane_index];
  lane.buffers().fit(launch.sizes(), lane_bytes_);
  {
    const std::lock_guard lock(mutex_);
    enqueue_upload(launch, lane);
    enqueue_kernels(launch, lane);
    queue_.flush();
  }
  lane.download(launch, lane.events(Stage::kProbability).back(), out);
  return lane.settle_events();
}

template <class... Arguments>
void Device::enqueue(Lane& lane, Stage stage, const std::string& name, const cl::NDRange& range,
                     const Arguments&... arguments) {
  cl::Kernel& kernel = kernels_.at(name);
  cl_uint index = 0;
  kernel.setArg(index++, lane.buffers()[kTables]);
  const auto set = [&]<class T>(const T& argument) {
    if constexpr (std::is_same_v<T, BufferName>) {
      kernel.setArg(index++, lane.buffers()[argument]);
    } else {
      kernel.setArg(index++, argument);
    }
  };
  (set(arguments), ...);
  const cl::NDRange group =
      range.dimensions() == 2 ? cl::NDRange(kGroupSize, 1) : cl::NDRange(kGroupSize, 1, 1);
  queue_.enqueueNDRangeKernel(kernel, cl::NullRange, range, group, nullptr,
                              &lane.events(stage).emplace_back());
}

// New tiles cross the bus in one transfer, however their pages are scattered.
void Device::enqueue_upload(const Launch& launch, Lane& lane) {
  const BufferSet& buffers = lane.buffers();
  const auto write = [&](BufferName name, size_t bytes) {
    queue_.enqueueWriteBuffer(buffers[name], CL_FALSE, 0, bytes, buffers.staging(name), nullptr,
                              &lane.events(Stage::kUpload).emplace_back());
  };
  const Residence residence = tiles_.make_resident(launch.footprints(), buffers.staging(kUploads));
  const std::vector<int> tables = launch.tables(residence);
  std::memcpy(buffers.staging(kTables), tables.data(), tables.size() * sizeof(int));
  write(kTables, tables.size() * sizeof(int));
  if (residence.fresh.empty()) return;
  write(kUploads, residence.fresh.size() * kPageBytes);
  enqueue(lane, Stage::kUpload, "place_pages",
          cl::NDRange(kPageBytes / sizeof(cl_uint4), residence.fresh.size()), kUploads,
          tiles_.memory());
}

void Device::enqueue_kernels(const Launch& launch, Lane& lane) {
  const size_t samples = launch.samples();
  const auto each = [&](size_t items) { return cl::NDRange(whole_groups(items), samples); };

  enqueue(lane, Stage::kWindow, "read_window", each(launch.pixels()), tiles_.memory(), kImages,
          kLabels);
  if (launch.has_intensity()) {
    const size_t counters = ceil_div<size_t>(launch.pixels() * launch.patch().channels, 64) * 16;
    enqueue(lane, Stage::kIntensity, "apply_intensity", each(counters), kImages);
  }

  enqueue(lane, Stage::kPacking, "mark_cells", each(launch.cells()), kLabels, kMarks);
  enqueue(lane, Stage::kPacking, "rank_words", each(kGroupSize), kMarks, kRanks, kCounts);
  enqueue(lane, Stage::kPacking, "list_cells", each(launch.cells()), kMarks, kRanks, kCells);

  // About a fifth of a patch is foreground, so most work-items get one pixel.
  const cl::NDRange marchers(whole_groups(ceil_div<size_t>(launch.cells(), 4)),
                             launch.patch().ray_count, samples);
  enqueue(lane, Stage::kDistances, "count_steps", marchers, kLabels, kCells, kCounts, kLowSteps,
          kHighSteps);

  BufferName squares = kSquares;
  BufferName spare = kRelaxed;
  for (cl_int axis = kX; axis >= 3 - launch.patch().dimensions; --axis) {
    enqueue(lane, Stage::kProbability, "relax_squares", each(launch.field_pixels()), axis, kLabels,
            squares, spare);
    std::swap(squares, spare);
  }
  enqueue(lane, Stage::kProbability, "clear_maxima", each(launch.most_objects() + 1), kMaxima);
  enqueue(lane, Stage::kProbability, "find_maxima", each(launch.field_pixels()), kLabels, squares,
          kMaxima);
  enqueue(lane, Stage::kProbability, "pack_probability", each(launch.cells()), kLabels, squares,
          kMaxima, kCells, kCounts, kProb);
}

}  // namespace starfeed::opencl
