// What the JSON files of Zarr 2 and 3, and of OME-Zarr 0.4 and 0.5, say about one array.
#pragma once

#include "server/formats/raw_array.h"

namespace starfeed {

enum class ZarrCodec { kBlosc, kZstd, kZlib, kChecksum };

struct ZarrArray {
  std::filesystem::path folder;
  std::filesystem::path metadata;
  std::vector<Axis> axes{};
  VoxelSize voxel_size{};
  NumberType type;
  std::array<uint8_t, 8> fill{};  // As a stored value.

  // A file is a shard of chunks, or one chunk.
  Index file_shape{};
  std::string key_prefix{};
  char key_separator = '.';
  bool is_sharded = false;
  bool index_is_first = false;
  bool index_has_checksum = false;

  Index chunk_shape{};
  Index order{};                    // Of a chunk's axes, as for strides_of.
  std::vector<ZarrCodec> codecs{};  // As they were applied.
};

// `path` is an array, or a multiscale image. Throws DataError.
ZarrArray describe_zarr(const std::filesystem::path& path, const ReadRequest& request);

}  // namespace starfeed
