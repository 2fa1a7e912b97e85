// Pictures as files' bytes. Each takes RGB with 8 bits.
#pragma once

#include <filesystem>
#include <opencv2/core.hpp>
#include <string>

namespace starfeed {

// Throws RunError, and leaves an earlier file as it is then.
void write_png(const cv::Mat& picture, const std::filesystem::path& file);

std::string encode_jpeg(cv::Mat picture);

}  // namespace starfeed
