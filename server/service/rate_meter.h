// A stream's recent rate.
#pragma once

#include <chrono>
#include <cmath>

namespace starfeed {

// A rate that forgets over a few seconds. It needs no timer. Not thread-safe.
class RateMeter {
 public:
  using Clock = std::chrono::steady_clock;

  explicit RateMeter(Clock::time_point start = Clock::now()) : start_(start), updated_(start) {}

  void add(double amount, Clock::time_point now = Clock::now()) {
    total_ = total_ * decay(now - updated_) + amount;
    updated_ = now;
  }

  double per_second(Clock::time_point now = Clock::now()) const {
    const double seconds = kMemorySeconds * (1 - decay(now - start_));
    return seconds > 0 ? total_ * decay(now - updated_) / seconds : 0;
  }

 private:
  static constexpr double kMemorySeconds = 2;

  static double decay(std::chrono::duration<double> time) {
    return std::exp(-time.count() / kMemorySeconds);
  }

  Clock::time_point start_;
  Clock::time_point updated_;
  double total_ = 0;
};

}  // namespace starfeed
