// The daemon's own types as the protocol's, and back.
#pragma once

#include <functional>

#include "server/common/errors.h"
#include "server/dataset/dataset.h"
#include "server/pipeline/batch_layout.h"
#include "server/pipeline/given_labels.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed {

inline constexpr size_t kChunkBytes = 1 << 20;  // Of a batch or an image, in one message.

// Throws ConfigError.
Split split_of(v1::Split split);
// Throws RunError.
GivenLabels labels_of(const v1::Labels& message);

v1::Failure failure_of(const Error& error);
v1::Source source_of(const SourceImage& image, const DataFacts& facts);
v1::Array array_of(const ArrayLayout& layout);

// Stops when `send` returns false. Throws Error.
void send_image(const Dataset& data, const v1::GetImageRequest& request,
                const std::function<bool(const v1::GetImageResponse&)>& send);

}  // namespace starfeed
