// Each axis is one batch of 1D transforms that writes its output transposed, which brings the next
// axis to the back. clFFT's own 2D and 3D plans compile for much longer, and allocate buffers that
// device_memory could not count.
#include "kernels/opencl/fourier.h"

#include <clFFT.h>

#include <bit>
#include <complex>
#include <numbers>
#include <span>

#include "kernels/base/failures.h"

namespace starfeed::opencl {
namespace {

// Longer ones take several kernels and a buffer of clFFT's own.
constexpr int kLongestLength = 4096;

// clFFT's set-up is global, and two bakes at once abort the process.
Mutex library_mutex;
int live_plans ABSL_GUARDED_BY(library_mutex) = 0;

void check(clfftStatus status, const char* what) {
  if (status != CLFFT_SUCCESS) throw cl::Error(status, what);
}

size_t bake(const cl::CommandQueue& queue, size_t length, size_t batch)
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(library_mutex) {
  if (live_plans++ == 0) {
    clfftSetupData setup{};
    check(clfftInitSetupData(&setup), "clfftInitSetupData");
    check(clfftSetup(&setup), "clfftSetup");
  }
  clfftPlanHandle plan = 0;
  cl_command_queue handle = queue();
  check(clfftCreateDefaultPlan(&plan, queue.getInfo<CL_QUEUE_CONTEXT>()(), CLFFT_1D, &length),
        "clfftCreateDefaultPlan");
  check(clfftSetResultLocation(plan, CLFFT_OUTOFPLACE), "clfftSetResultLocation");
  check(clfftSetPlanBatchSize(plan, batch), "clfftSetPlanBatchSize");
  check(clfftSetPlanOutStride(plan, CLFFT_1D, &batch), "clfftSetPlanOutStride");
  check(clfftSetPlanDistance(plan, length, 1), "clfftSetPlanDistance");
  check(clfftBakePlan(plan, 1, &handle, nullptr, nullptr), "clfftBakePlan");
  return plan;
}

void transform(const cl::CommandQueue& queue, const std::vector<size_t>& plans,
               Fourier::Direction direction, cl::Buffer& data, cl::Buffer& spare,
               std::vector<cl::Event>& events) {
  cl_command_queue handle = queue();
  for (const size_t plan : plans) {
    check(clfftEnqueueTransform(
              plan, direction == Fourier::Direction::kForward ? CLFFT_FORWARD : CLFFT_BACKWARD, 1,
              &handle, 0, nullptr, &events.emplace_back()(), &data(), &spare(), nullptr),
          "clfftEnqueueTransform");
    std::swap(data, spare);
  }
}

// An impulse has a known spectrum, and must come back from it.
void self_test(const cl::CommandQueue& queue, const std::vector<size_t>& plans,
               const Fourier::Size& size, cl::Buffer& data, cl::Buffer& spare) {
  const Vec3& shape = size.shape;
  const Vec3 impulse{shape[kZ] / 3, shape[kY] - 1, 1 % shape[kX]};
  const int64_t place = flat_index(shape, impulse[kZ], impulse[kY], impulse[kX]);
  std::vector<std::complex<float>> in(size.points());
  std::vector<std::complex<float>> out(size.points());
  const size_t bytes = in.size() * sizeof in[0];
  // In the last transform. The others stay zero.
  const std::span last = std::span(in).last(volume(shape));
  last[place] = 1;
  std::vector<cl::Event> events;
  for (const auto direction : {Fourier::Direction::kForward, Fourier::Direction::kBackward}) {
    queue.enqueueWriteBuffer(data, CL_TRUE, 0, bytes, in.data());
    transform(queue, plans, direction, data, spare, events);
    queue.enqueueReadBuffer(data, CL_TRUE, 0, bytes, out.data());
    for (int64_t i = 0; i < volume(shape); ++i) {
      double turns = 0;
      for (int64_t axis = kX, rest = i; axis >= 0; rest /= shape[axis--]) {
        turns += static_cast<double>(rest % shape[axis] * impulse[axis]) / shape[axis];
      }
      const std::complex<double> expected = direction == Fourier::Direction::kForward
                                                ? std::polar(1.0, -2 * std::numbers::pi * turns)
                                                : (i == place ? 1.0 : 0.0);
      last[i] = out[(i + 1) * size.count - 1];
      if (!(std::norm(std::complex<double>(last[i]) - expected) < 1e-8)) {
        throw DeviceFailure("clFFT computes a wrong transform on it");
      }
    }
  }
}

}  // namespace

Vec3 Fourier::shape_for(const Vec3& patch, const Vec3& reach) {
  Vec3 shape{};
  for (int axis = 0; axis < 3; ++axis) {
    const int least = patch[axis] + 2 * reach[axis];
    if (least > kLongestLength) {
      throw DeviceFailure(
          "on OpenCL, a side of patch_size and the width of a psf, defocus or wide "
          "blur may add up to " +
          std::to_string(kLongestLength) +
          " pixels: use a smaller patch, or data_gen_device: cpu.");
    }
    // A power of two, or three quarters of one.
    const auto power = static_cast<int>(std::bit_ceil(static_cast<unsigned>(least)));
    shape[axis] = power / 4 * 3 >= least ? power / 4 * 3 : power;
  }
  return shape;
}

Fourier::~Fourier() {
  const MutexLock lock(library_mutex);
  for (auto& [size, plans] : plans_) {
    for (size_t& plan : plans) {
      clfftDestroyPlan(&plan);
      if (--live_plans == 0) clfftTeardown();
    }
  }
}

bool Fourier::is_prepared(const Size& size) const {
  const MutexLock lock(mutex_);
  return plans_.contains(size);
}

void Fourier::prepare(const cl::CommandQueue& queue, const Size& size, cl::Buffer data,
                      cl::Buffer spare) {
  const MutexLock baking(library_mutex);
  if (is_prepared(size)) return;
  Plans plans;
  for (const int axis : {kX, kY, kZ}) {
    const size_t length = size.shape[axis];
    if (length > 1) plans.push_back(bake(queue, length, size.points() / length));
  }
  self_test(queue, plans, size, data, spare);
  const MutexLock lock(mutex_);
  plans_[size] = std::move(plans);
}

void Fourier::enqueue(const cl::CommandQueue& queue, const Size& size, Direction direction,
                      cl::Buffer& data, cl::Buffer& spare, std::vector<cl::Event>& events) const {
  MutexLock lock(mutex_);
  const Plans& plans = plans_.at(size);
  lock.unlock();  // The driver may hang, and is_prepared() is called where that cannot be timed.
  transform(queue, plans, direction, data, spare, events);
}

}  // namespace starfeed::opencl
