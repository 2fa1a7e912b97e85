// The rows of a contact sheet: the sample's own, and then those that its targets offer.
#pragma once

#include "server/preview/painter.h"

namespace starfeed {

struct PanelRow {
  std::string name;
  std::function<cv::Mat(const Painter&)> render;
};

// Those of these names, or else all. They must not outlive the pipeline. Throws ConfigError.
std::vector<PanelRow> choose_rows(std::span<const std::string> names, const Pipeline& pipeline);

}  // namespace starfeed
