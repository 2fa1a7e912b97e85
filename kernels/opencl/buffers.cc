#include "kernels/opencl/buffers.h"

#include <algorithm>

namespace starfeed::opencl {
namespace {

bool crosses_bus(size_t name) { return name < kLabels; }

}  // namespace

size_t total(const BufferSizes& sizes) {
  size_t bytes = 0;
  for (size_t i = 0; i < sizes.size(); ++i) bytes += sizes[i] * (crosses_bus(i) ? 2 : 1);
  return bytes;
}

BufferSet::~BufferSet() {
  for (const Slot& slot : slots_) unmap(slot);
}

void BufferSet::unmap(const Slot& slot) const noexcept {
  if (slot.staging == nullptr) return;
  clEnqueueUnmapMemObject(queue_(), slot.pinned(), slot.staging, 0, nullptr, nullptr);
  clFinish(queue_());
}

void BufferSet::fit(const BufferSizes& needed, size_t limit) {
  BufferSizes sizes{};
  for (size_t i = 0; i < sizes.size(); ++i) sizes[i] = std::max(sizes_[i], needed[i]);
  if (total(sizes) > limit) sizes = needed;
  // All the old ones go before any new one comes, to stay within the limit throughout.
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == sizes_[i]) continue;
    unmap(slots_[i]);
    slots_[i].staging = nullptr;
    slots_[i].pinned = cl::Buffer();
    slots_[i].buffer = cl::Buffer();
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == sizes_[i] || sizes[i] == 0) continue;
    const cl::Context context = queue_.getInfo<CL_QUEUE_CONTEXT>();
    Slot& slot = slots_[i];
    slot.buffer = cl::Buffer(context, CL_MEM_READ_WRITE, sizes[i]);
    if (!crosses_bus(i)) continue;
    slot.pinned = cl::Buffer(context, CL_MEM_ALLOC_HOST_PTR, sizes[i]);
    slot.staging = static_cast<std::byte*>(
        queue_.enqueueMapBuffer(slot.pinned, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, sizes[i]));
  }
  sizes_ = sizes;
}

}  // namespace starfeed::opencl
