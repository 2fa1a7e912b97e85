#include "server/self_test/benchmark.h"

#include <atomic>
#include <deque>
#include <future>

#include "kernels/base/mutex.h"
#include "kernels/cpu/cpu_backend.h"
#include "server/pipeline/batch_writer.h"

namespace starfeed {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kFirstOfRate = 1 << 30;  // Beyond the batches of the stages.

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Written once beforehand, so that no page fault is timed.
struct TouchedSlot {
  TouchedSlot(const BatchWriter& writer, const Recipe& recipe)
      : memory(writer.layout().bytes), slot(memory.data(), recipe.batch_size) {
    std::fill(memory.begin(), memory.end(), std::byte{1});
  }

  Buffer<std::byte> memory;
  DenseSlot slot;
};

void measure_stages(Pipeline& pipeline, double seconds, Measurement& result) {
  ThreadPool alone(0);
  BatchWriter writer(pipeline, alone, false);
  TouchedSlot touched(writer, pipeline.recipe());
  writer.write_dense(pipeline.plan(kFirstOfRate - 1), touched.slot);
  const RenderOptions options{writer.layout().has_labels, &result.stages};
  Mutex one_at_a_time;
  uint64_t batches = 0;
  for (const auto start = Clock::now(); batches == 0 || seconds_since(start) < seconds; ++batches) {
    const BatchPlan plan = pipeline.plan(batches);
    pipeline.make(plan, options, [&](size_t i, const Sample& sample) {
      const MutexLock lock(one_at_a_time);
      const auto before = Clock::now();
      writer.write_dense_sample(plan, i, sample, touched.slot);
      result.expansion += seconds_since(before);
    });
  }
  const auto patches = static_cast<double>(batches * pipeline.recipe().batch_size);
  for (double& stage : result.stages) stage /= patches;
  result.expansion /= patches;
}

// As many batches are in flight as a stream would have.
double measure_rate(Pipeline& pipeline, ThreadPool& pool, double seconds) {
  BatchWriter writer(pipeline, pool, false);
  std::deque<TouchedSlot> slots;
  while (slots.size() <
         std::min<size_t>(writer.layout().usual_prefetch(pool.size()), pool.size())) {
    slots.emplace_back(writer, pipeline.recipe());
  }

  std::atomic<uint64_t> next = kFirstOfRate;
  const auto start = Clock::now();
  std::vector<std::future<void>> workers;
  for (TouchedSlot& touched : slots) {
    const auto task = std::make_shared<std::packaged_task<void()>>([&] {
      do {
        writer.write_dense(pipeline.plan(next++), touched.slot);
      } while (seconds_since(start) < seconds);
    });
    workers.push_back(task->get_future());
    pool.submit([task] { (*task)(); });
  }
  for (const std::future<void>& worker : workers) worker.wait();
  for (std::future<void>& worker : workers) worker.get();
  return static_cast<double>((next - kFirstOfRate) * pipeline.recipe().batch_size) /
         seconds_since(start);
}

}  // namespace

Measurement measure(const DataDevice& device, const Dataset& data, const Recipe& recipe,
                    ThreadPool& pool, double seconds) {
  Measurement result;
  const auto start = Clock::now();
  const std::unique_ptr<Backend> backend = device.open(pool);
  Pipeline pipeline(data, *backend, recipe, Split::kTrain);
  if (device.is_opencl()) result.deviation = check_recipe(data, recipe, *backend, pool);
  pipeline.make(pipeline.plan(0), {}, [](size_t, const Sample&) {});
  result.warm_up_seconds = seconds_since(start);

  result.patches_per_second = measure_rate(pipeline, pool, seconds);

  ThreadPool alone(0);
  const std::unique_ptr<Backend> one_thread = cpu::make_backend(alone);
  Pipeline staged(data, device.is_opencl() ? *backend : *one_thread, recipe, Split::kTrain);
  measure_stages(staged, seconds, result);
  return result;
}

}  // namespace starfeed
