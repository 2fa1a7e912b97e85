// The stages of making a sample, for benchmarks and metrics.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <vector>

namespace starfeed {

enum class Stage { kUpload, kWindow, kIntensity, kPacking, kDistances, kProbability, kDownload };

inline constexpr std::array kStageNames{"upload",    "window",      "intensity", "packing",
                                        "distances", "probability", "download"};
inline constexpr size_t kStageCount = kStageNames.size();

using StageTimes = std::array<double, kStageCount>;  // Seconds.

// Does nothing without `times`.
class StageTimer {
 public:
  explicit StageTimer(StageTimes* times = nullptr) : times_(times) {
    if (times_ != nullptr) last_ = std::chrono::steady_clock::now();
  }

  // Adds the time since the last lap to this stage.
  void lap(Stage stage) {
    if (times_ == nullptr) return;
    const auto now = std::chrono::steady_clock::now();
    (*times_)[static_cast<size_t>(stage)] += std::chrono::duration<double>(now - last_).count();
    last_ = now;
  }

 private:
  StageTimes* times_;
  std::chrono::steady_clock::time_point last_;
};

// Times samples that are made concurrently, and adds them to `total` in the end. That may be null.
class SampleTimes {
 public:
  SampleTimes(StageTimes* total, size_t samples)
      : total_(total), times_(total == nullptr ? 0 : samples) {}
  SampleTimes(const SampleTimes&) = delete;
  ~SampleTimes() {
    for (const StageTimes& sample : times_) {
      for (size_t stage = 0; stage < kStageCount; ++stage) (*total_)[stage] += sample[stage];
    }
  }

  StageTimer timer(size_t sample) { return StageTimer(times_.empty() ? nullptr : &times_[sample]); }

 private:
  StageTimes* total_;
  std::vector<StageTimes> times_;
};

}  // namespace starfeed
