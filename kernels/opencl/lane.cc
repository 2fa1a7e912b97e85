#include "kernels/opencl/lane.h"

#include <bit>
#include <thread>

namespace starfeed::opencl {
namespace {

// NVIDIA's blocking waits spin a core that the trainer needs.
void await(const cl::Event& event) {
  auto pause = std::chrono::microseconds(20);
  for (;;) {
    const cl_int status = event.getInfo<CL_EVENT_COMMAND_EXECUTION_STATUS>();
    if (status == CL_COMPLETE) return;
    if (status < 0) throw cl::Error(status, "a command");
    std::this_thread::sleep_for(pause);
    pause = std::min(pause + pause / 4, std::chrono::microseconds(1000));
  }
}

// Returns the number of marked cells.
size_t marks_to_spans(std::span<const uint32_t> marks, size_t cells, std::vector<Span>& spans) {
  spans.clear();
  size_t count = 0;
  for (uint32_t word = 0; word < marks.size(); ++word) {
    for (uint64_t bits = marks[word]; bits != 0; bits &= bits + (bits & -bits)) {
      const int first = std::countr_zero(bits);
      const auto length = static_cast<uint32_t>(std::countr_one(bits >> first));
      append_span({word * 32 + first, length}, spans);
      count += length;
    }
  }
  if (!spans.empty() && spans.back().start + spans.back().length > cells) {
    throw DeviceFailure("its results point beyond the patch");
  }
  return count;
}

// The host looks ids and classes up by them.
void check_labels(std::span<const int32_t> labels, int32_t objects) {
  if (std::any_of(labels.begin(), labels.end(),
                  [&](int32_t label) { return label < kIgnoreLabel || label > objects; })) {
    throw DeviceFailure("its results have labels that the mask lacks");
  }
}

template <class T>
void copy_to(std::span<const T> from, Buffer<T>& to) {
  to.resize(from.size());
  std::copy(from.begin(), from.end(), to.begin());
}

void join_steps(std::span<const uint8_t> low, std::span<const uint8_t> high, PackedTargets& out) {
  out.step_bytes = high.empty() ? 1 : 2;
  if (high.empty()) return copy_to(low, out.steps);
  out.steps.resize(2 * low.size());
  for (size_t i = 0; i < low.size(); ++i) {
    out.steps[2 * i] = low[i];
    out.steps[2 * i + 1] = high[i];
  }
}

}  // namespace

Lane::Lane(const cl::Context& context, const cl::Device& device)
    : transfers_(context, device, CL_QUEUE_PROFILING_ENABLE) {}

// Starts a transfer into the same place of the buffer's staging.
template <class T>
std::span<const T> Lane::fetch(BufferName name, size_t first, size_t count) {
  if (count == 0) return {};
  std::byte* to = buffers_.staging(name) + first * sizeof(T);
  transfers_.enqueueReadBuffer(buffers_[name], CL_FALSE, first * sizeof(T), count * sizeof(T), to,
                               nullptr, &events(Stage::kDownload).emplace_back());
  return {reinterpret_cast<const T*>(to), count};
}

void Lane::await_downloads() {
  transfers_.flush();
  await(events(Stage::kDownload).back());
  // It returns at once, but unlike a query it is a point at which the memory is valid.
  transfers_.finish();
}

void Lane::download(const Launch& launch, const cl::Event& computed,
                    std::vector<SampleBuffers>& out) {
  const size_t samples = launch.samples();
  const size_t values = launch.pixels() * launch.patch().channels;
  const size_t label_count = launch.with_labels ? launch.pixels() : 0;
  const size_t class_count = launch.with_classes() ? launch.cells() : 0;
  const size_t words = launch.patch().mark_words;
  const size_t rays = launch.patch().ray_count;
  await(computed);
  computed.wait();  // As in await_downloads.
  const auto counts = fetch<SampleCounts>(kCounts, 0, samples);
  const auto marks = fetch<uint32_t>(kMarks, 0, samples * 2 * words);
  const auto images = fetch<float>(kImages, 0, samples * values);
  const auto labels = fetch<int32_t>(kLabels, 0, samples * label_count);
  const auto class_labels = fetch<int32_t>(kClassLabels, 0, samples * class_count);
  await_downloads();

  // Only now is it known how much foreground there is to fetch.
  out.resize(samples);
  for (size_t i = 0; i < samples; ++i) {
    PackedTargets& targets = out[i].targets;
    marks_to_spans(marks.subspan((2 * i + 1) * words, words), launch.cells(), targets.ignored);
    if (marks_to_spans(marks.subspan(2 * i * words, words), launch.cells(), targets.foreground) !=
        counts[i].foreground) {
      throw DeviceFailure("its results contradict each other");
    }
  }
  std::vector<std::span<const float>> prob(samples);
  std::vector<std::span<const float>> dist_mask(samples);
  std::vector<std::span<const uint8_t>> low(samples);
  std::vector<std::span<const uint8_t>> high(samples);
  for (size_t i = 0; i < samples; ++i) {
    const size_t first = i * launch.cells();
    const size_t steps = counts[i].foreground * rays;
    prob[i] = fetch<float>(kProb, first, counts[i].foreground);
    dist_mask[i] = fetch<float>(kDistMask, first, launch.completes() ? counts[i].foreground : 0);
    low[i] = fetch<uint8_t>(kLowSteps, first * rays, steps);
    high[i] = fetch<uint8_t>(kHighSteps, first * rays, counts[i].is_wide != 0 ? steps : 0);
  }
  transfers_.flush();
  for (size_t i = 0; i < samples; ++i) {
    copy_to(images.subspan(i * values, values), out[i].image);
    copy_to(labels.subspan(i * label_count, label_count), out[i].labels);
    copy_to(class_labels.subspan(i * class_count, class_count), out[i].targets.class_labels);
    for (const auto* indices : {&out[i].labels, &out[i].targets.class_labels}) {
      check_labels(*indices, launch.object_count(i));
    }
  }
  await_downloads();
  for (size_t i = 0; i < samples; ++i) {
    copy_to(prob[i], out[i].targets.prob);
    copy_to(dist_mask[i], out[i].targets.dist_mask);
    join_steps(low[i], high[i], out[i].targets);
  }
}

StageTimes Lane::settle_events() {
  StageTimes times{};
  for (size_t stage = 0; stage < kStageCount; ++stage) {
    for (const cl::Event& event : events_[stage]) {
      await(event);  // A driver may go on with the queue after a command that failed.
      times[stage] +=
          1e-9 * static_cast<double>(event.getProfilingInfo<CL_PROFILING_COMMAND_END>() -
                                     event.getProfilingInfo<CL_PROFILING_COMMAND_START>());
    }
    events_[stage].clear();
  }
  return times;
}

}  // namespace starfeed::opencl
