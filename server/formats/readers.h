// Reads an array from a file of any format. Each reader throws DataError.
#pragma once

#include <functional>

#include "server/formats/raw_array.h"

namespace starfeed {

// "cells.h5:/raw" and "cells.zarr/labels/0" have a part inside the container.
struct Location {
  explicit Location(const std::string& path);

  std::filesystem::path container;
  std::string inside;  // With its separator.
};

// By its name: a file that holds an array, or a Zarr store.
bool is_array_name(const std::filesystem::path& path);
// SVS, BMP, NIfTI, MRC or NumPy's .npz.
bool is_rare_format(const std::filesystem::path& path);
bool is_matlab_name(const std::filesystem::path& path);

// Of an HDF5 or .npz file: some of its arrays that have two or more axes, as in "/raw".
std::vector<std::string> arrays_in(const std::filesystem::path& file);

// Goes by the content, and drops an opaque alpha channel.
RawArray read_array(const std::filesystem::path& path, const ReadRequest& request = {});

// Reads only those parts, if the format allows it.
std::vector<RawArray> read_windows(const std::function<RawArray(const ReadRequest&)>& read,
                                   ReadRequest request, std::span<const Window> windows);

struct StoredChunks {
  std::vector<Window> chunks;
  double fill_value;  // Of all the rest.
};

// Of a Zarr array. It decodes none of them.
StoredChunks find_stored_chunks(const std::filesystem::path& path, const ReadRequest& request);

// The ROIs of the overlay that ImageJ has saved in a TIFF. None for any other file.
std::vector<std::string> read_overlay(const std::filesystem::path& file);

// The reader of each format.
RawArray read_tiff(const std::filesystem::path& file, const ReadRequest& request);
RawArray read_png(const std::filesystem::path& file, const ReadRequest& request);
RawArray read_jpeg(const std::filesystem::path& file, const ReadRequest& request);
RawArray read_bmp(const std::filesystem::path& file, const ReadRequest& request);
RawArray read_npy(const std::filesystem::path& file, const ReadRequest& request);
// Records or pickles, which read_npy refuses.
bool npy_has_objects(const std::filesystem::path& file);
RawArray read_npz(const Location& location, const ReadRequest& request);
std::vector<std::string> npz_arrays(const std::filesystem::path& file);
RawArray read_nifti(const std::filesystem::path& file, const ReadRequest& request);
RawArray read_mrc(const std::filesystem::path& file, const ReadRequest& request);
// Or MATLAB.
RawArray read_hdf5(const Location& location, const ReadRequest& request);
std::vector<std::string> hdf5_data_sets(const std::filesystem::path& file);
RawArray read_zarr(const std::filesystem::path& path, const ReadRequest& request);

// libjpeg only warns of corrupt data, and makes up the rest. These few of its warnings are about a
// header's fields, and leave every pixel right. libtiff passes on nothing but their text.
inline bool is_harmless_jpeg_warning(std::string_view text) {
  return text.starts_with("Invalid SOS parameters") ||
         text.starts_with("Warning: unknown JFIF revision") ||
         text.starts_with("Unknown Adobe color transform");
}

}  // namespace starfeed
