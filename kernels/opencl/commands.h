// The kernels of one launch, in their order.
#pragma once

#include <map>
#include <string>

#include "kernels/opencl/fourier.h"
#include "kernels/opencl/lane.h"

namespace starfeed::opencl {

// For one launch, while the caller has the queue and the kernels to itself. The libraries must be
// prepared for it.
struct Commands {
  cl::CommandQueue& queue;
  std::map<std::string, cl::Kernel>& kernels;
  const Fourier& fourier;
  const cl::Buffer& tiles;
  const Launch& launch;
  Lane& lane;

  void upload(const LaunchTables& tables, size_t fresh_pages);
  void read_windows(const LaunchTables& tables);
  void apply_intensity(const Schedule& schedule);
  // Its last command is of Stage::kProbability.
  void make_targets();

 private:
  template <class... Arguments>
  void run(Stage stage, const std::string& name, const cl::NDRange& range,
           const Arguments&... arguments);
  cl::NDRange each(size_t items) const;
  void displace(const OpTable& field, int slot, bool adds);
  void convolve(cl_int index, const OpTable& op);
  void recolour(cl_int index, const OpTable& op);
  void make_probability(BufferName labels, BufferName out);
};

}  // namespace starfeed::opencl
