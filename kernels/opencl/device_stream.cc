#include "kernels/opencl/device_stream.h"

#include <thread>

namespace starfeed::opencl {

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

void check_labels(std::span<const int32_t> labels, const SourceView& source) {
  const int32_t highest = source.highest_label();
  if (std::any_of(labels.begin(), labels.end(),
                  [&](int32_t label) { return label < kIgnoreLabel || label > highest; }))
    throw DeviceFailure("its results have labels that the mask lacks");
}

void DeviceStream::fetch(size_t begin, size_t end, const cl::Event& computed) {
  const std::vector<cl::Event> after{computed};
  cl::Event& fetched = events(Stage::kDownload).emplace_back();
  transfers_.enqueueReadBuffer(buffers_[kResults], CL_FALSE, begin, end - begin,
                               buffers_.staging(kResults) + begin, &after, &fetched);
  transfers_.flush();
  await(fetched);
  // It returns at once, but unlike a query it is a point at which the memory is valid.
  transfers_.finish();
}

// Only the results tell how long they are. So this fetches a little more than recent launches
// needed, and comes back in the rare case that it was too little.
Section DeviceStream::fetch_results(const Launch& launch, const cl::Event& computed) {
  const Section all(buffers_.staging(kResults), launch.sizes()[kResults]);
  if (launch.targets.empty()) {
    fetch(0, all.size(), computed);
    return all;
  }
  const DeviceTarget& last = *launch.targets.front();
  const size_t start = launch.results_at(0);
  const auto [least, most] = last.result_bytes();
  const size_t foreseen = std::clamp<size_t>(*launch.foreseen_bytes, least, most);
  const size_t fetched = start + foreseen * launch.samples();
  fetch(0, fetched, computed);
  const size_t used = last.used_bytes(launch, all.subspan(start));
  if (start + used > fetched) fetch(fetched, start + used, computed);
  *launch.foreseen_bytes = std::max(used / launch.samples() * 9 / 8, foreseen - foreseen / 64);
  return all;
}

void DeviceStream::download(const Launch& launch, const cl::Event& computed,
                            std::vector<DownloadedSample>& out) {
  const size_t values = launch.pixels() * launch.patch().channels;
  const size_t labels = launch.with_labels ? launch.pixels() : 0;
  const Section results = fetch_results(launch, computed);
  out.resize(launch.samples());
  for (size_t i = 0; i < out.size(); ++i) {
    copy_to(values_in<float>(results).subspan(i * values, values), out[i].image);
    copy_to(values_in<int32_t>(results.subspan(launch.labels_at())).subspan(i * labels, labels),
            out[i].labels);
    check_labels(out[i].labels, launch.source(i));
    out[i].targets.clear();
    for (size_t t = 0; t < launch.targets.size(); ++t) {
      out[i].targets.push_back(
          launch.targets[t]->collect(launch, results.subspan(launch.results_at(t)), i));
    }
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
