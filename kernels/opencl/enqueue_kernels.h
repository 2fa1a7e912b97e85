// The kernels of one launch, in their order.
#pragma once

#include <map>
#include <string>

#include "kernels/opencl/device_stream.h"
#include "kernels/opencl/fourier.h"

namespace starfeed::opencl {

// For one launch, while the caller has the queue and the kernels to itself. The libraries must be
// prepared for it.
struct Commands {
  cl::CommandQueue& queue;
  std::map<std::string, cl::Kernel>& kernels;
  const Fourier& fourier;
  const cl::Buffer& tiles;
  const Launch& launch;
  DeviceStream& stream;
  cl::Event last{};  // Of the latest kernel or copy.

  void upload(const LaunchTables& tables, size_t fresh_pages);
  void read_windows(const LaunchTables& tables);
  void apply_intensity(const Schedule& schedule);
  // The targets', and any labels.
  void add_results();

  // A kernel's first argument is the tables. A BufferName stands for the stream's buffer.
  template <class... Arguments>
  void run(Stage stage, const std::string& name, const cl::NDRange& range,
           const Arguments&... arguments) {
    cl::Kernel& kernel = kernels.at(name);
    cl_uint index = 0;
    const auto set = [&]<class T>(const T& argument) {
      if constexpr (std::is_same_v<T, BufferName>) {
        kernel.setArg(index++, stream.buffers()[argument]);
      } else {
        kernel.setArg(index++, argument);
      }
    };
    (set(kTables), ..., set(arguments));
    enqueue(stage, kernel, range);
  }
  // Waits for the kernels so far, and fetches the start of a buffer.
  void read(BufferName name, std::span<std::byte> to);
  // That many work-items for each sample.
  cl::NDRange each(size_t items) const;

 private:
  void enqueue(Stage stage, const cl::Kernel& kernel, const cl::NDRange& range);
  void displace(const FieldGroup& fields, size_t first_slot);
  // Returns how many of the ops it took.
  cl_int convolve(cl_int first, std::span<const OpTable> ops);
};

}  // namespace starfeed::opencl
