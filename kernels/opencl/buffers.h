// The memory of one launch, kept for the next.
#pragma once

#include <array>
#include <cstddef>

#include "kernels/opencl/cl.h"

namespace starfeed::opencl {

// The kernels' comments give the layouts.
enum BufferName : int {
  // These cross the bus...
  kTables,
  kUploads,
  kResults,  // The images, then any labels, then each target's part: so one transfer takes all.
  // ...and these do not.
  kLabels,
  kPlanesA,  // For all samples at once: displacements, then filtered channels or colours.
  kPlanesB,
  kScratchA,  // For a group of ops or of fields.
  kScratchB,
  kScratchC,
  kFirstWork,  // Targets take theirs from here.
  kBufferCount = kFirstWork + 20
};

using BufferSizes = std::array<size_t, kBufferCount>;

// With the staging, for which a driver may set aside device memory too.
size_t total(const BufferSizes& sizes);

// A buffer that crosses the bus has a twin in page-locked host memory, which a GPU copies to and
// from while it computes. Drivers give that for a mapped CL_MEM_ALLOC_HOST_PTR buffer.
class BufferSet {
 public:
  explicit BufferSet(cl::CommandQueue queue) : queue_(std::move(queue)) {}
  BufferSet(const BufferSet&) = delete;
  BufferSet& operator=(const BufferSet&) = delete;
  ~BufferSet();

  const cl::Buffer& operator[](BufferName name) const { return slots_[name].buffer; }
  std::byte* staging(BufferName name) const { return slots_[name].staging; }

  // Grows to fit, and shrinks only to stay within the limit, so that streams with different recipes
  // settle on one set. Preconditions: total(needed) <= limit, and no command uses the buffers.
  void fit(const BufferSizes& needed, size_t limit);

 private:
  struct Slot {
    cl::Buffer buffer;
    cl::Buffer pinned;
    std::byte* staging = nullptr;
  };

  void unmap(const Slot& slot) const noexcept;

  cl::CommandQueue queue_;
  std::array<Slot, kBufferCount> slots_;
  BufferSizes sizes_{};
};

}  // namespace starfeed::opencl
