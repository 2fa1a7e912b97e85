// Every use of OpenCV starts here.
#pragma once

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

namespace starfeed::cpu {

// Keeps it off threads of its own and off OpenCL, and on its baseline instructions: the code that
// it would choose for newer processors rounds differently.
inline void prepare_opencv() {
  [[maybe_unused]] static const bool kPrepared = [] {
    cv::setNumThreads(0);
    cv::setUseOptimized(false);
    return true;
  }();
}

}  // namespace starfeed::cpu
