#include "kernels/opencl/device_stream.h"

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

}  // namespace

void check_labels(std::span<const int32_t> labels, const SourceView& source) {
  if (std::any_of(labels.begin(), labels.end(), [&](int32_t label) {
        return label < kIgnoreLabel || label > source.object_count;
      }))
    throw DeviceFailure("its results have labels that the mask lacks");
}

DeviceStream::DeviceStream(const cl::Context& context, const cl::Device& device)
    : transfers_(context, device, CL_QUEUE_PROFILING_ENABLE) {}

void DeviceStream::await_downloads() {
  transfers_.flush();
  await(events(Stage::kDownload).back());
  // It returns at once, but unlike a query it is a point at which the memory is valid.
  transfers_.finish();
}

void DeviceStream::download(const Launch& launch, const cl::Event& computed,
                            std::vector<DownloadedSample>& out) {
  const size_t values = launch.pixels() * launch.patch().channels;
  const size_t labels = launch.with_labels ? launch.pixels() : 0;
  await(computed);
  computed.wait();  // As in await_downloads.
  for (const auto& target : launch.targets) target->fetch_counts(launch, *this);
  fetch<float>(kImages, 0, launch.samples() * values);
  fetch<int32_t>(kLabels, 0, launch.samples() * labels);
  await_downloads();

  for (const auto& target : launch.targets) target->fetch_values(launch, *this);
  transfers_.flush();
  out.resize(launch.samples());
  for (size_t i = 0; i < out.size(); ++i) {
    copy_to(fetched<float>(kImages, i * values, values), out[i].image);
    copy_to(fetched<int32_t>(kLabels, i * labels, labels), out[i].labels);
    check_labels(out[i].labels, launch.source(i));
  }
  await_downloads();
  for (size_t i = 0; i < out.size(); ++i) {
    out[i].targets.clear();
    for (const auto& target : launch.targets)
      out[i].targets.push_back(target->collect(launch, *this, i));
  }
}

StageTimes DeviceStream::settle_events() {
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
