// Reads a pair's label images. Each function throws DataError.
#pragma once

#include "server/loading/axes.h"
#include "server/loading/mask_warnings.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

// The request for the labels of that image, which may be only a header.
ReadRequest request_for_labels(const FilePair& files, ReadRequest::Role role, const RawArray& image,
                               ReadRequest request);

// The mask or the class image.
RawArray read_labels(const FilePair& files, ReadRequest::Role role, const RawArray& image,
                     const ReadRequest& given, std::vector<std::string>& warnings);

// The image, turned as it was when it was labelled.
RawArray read_as_labelled(const FilePair& files, ReadRequest request);

// `file` is the one that `labels` were read from.
PairAxisLayout read_pair_axes(const FilePair& files, const RawArray& image,
                              const std::filesystem::path& file, const RawArray& labels,
                              int dimensions);

// The class image must have the mask's frames.
AxisLayout read_class_axes(const FilePair& files, const RawArray& image, const RawArray& classes,
                           const AxisLayout& mask, int dimensions);

Mask read_frame(const std::string& name, const RawValues& raw, const AxisLayout& reading,
                std::optional<int64_t> ignore_label, const SizeCheck& check);

MaskJudge judge_for(const FilePair& files, const PairAxisLayout& reading, const RawArray& labels,
                    std::vector<std::string>& warnings);

// Turns the file's values into objects, as the config says or as they look.
void find_objects(const FilePair& files, const std::string& name, MaskJudge& judge,
                  const SizeCheck& check, Mask& mask);

}  // namespace starfeed
