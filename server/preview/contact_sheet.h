// A labelled picture of samples: a column for each, or in 3D for each of three slices, and a row
// for each panel.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "server/pipeline/pipeline.h"

namespace starfeed {

struct SheetOptions {
  std::string title;
  std::vector<std::string> panels;  // None stands for all.
  uint64_t first_sample;
  int samples;
  int side;  // Of a panel's longest side, in pixels.
};

// The pipeline has a batch size of 1, and float32. Throws ConfigError and RunError.
void write_contact_sheet(Pipeline& pipeline, ThreadPool& pool, const SheetOptions& options,
                         const std::filesystem::path& file);

// Whole frames with their outlines, and of a volume three planes. Throws RunError and DataError.
void write_frames(std::span<const SourceImage> frames, const std::string& title, int side,
                  const std::filesystem::path& file);

}  // namespace starfeed
