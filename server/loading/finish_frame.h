// What all frames go through once their pixels and labels are read.
#pragma once

#include "server/loading/preparation.h"
#include "server/pairing/file_pair.h"
namespace starfeed {

struct LoadedFrame {
  int64_t number = 0;
  Vec3 origin{};
  VoxelSize voxel_size{};
  Pixels pixels{};
  Mask mask{};
  ObjectClasses classes{};
  int64_t overlaps = 0;
};

// Takes one pair's frames in order. It must not outlive its arguments.
class FrameFinisher {
 public:
  FrameFinisher(const FilePair& files, const Preparation& preparation, const LoadLimits& limits,
                int64_t frames, const TakeFrame& take_frame)
      : files_(files),
        preparation_(preparation),
        limits_(limits),
        frames_(frames),
        take_frame_(take_frame) {}

  // For the next frame's mask.
  SizeCheck size_check() const;
  // Fills the holes, and cuts and resamples the parts. Throws DataError.
  void finish(LoadedFrame frame);

  // These two go with the next frame.
  std::vector<std::string> warnings;
  std::string doubt;

 private:
  const FilePair& files_;
  const Preparation& preparation_;
  const LoadLimits& limits_;
  const int64_t frames_;
  const TakeFrame& take_frame_;
  int64_t finished_ = 0;
  int64_t objects_ = 0;
  size_t next_part_ = 0;
};

// `size` is of the whole frames, which have so many `pixels`, and as floats so many bytes.
PairSize size_with_parts(const FilePair& files, std::span<const ImagePart> parts, PairSize size,
                         double pixels, double float_bytes);

}  // namespace starfeed
