// Protobuf makes tens of bytes of each two-byte field, so requests are measured before parsing.
#pragma once

#include <google/protobuf/message.h>

#include <string_view>

namespace starfeed {

// Throws RunError for bytes that are no such message, or have over `most_fields` at all depths.
void parse_request(std::string_view bytes, int most_fields, google::protobuf::Message& request);

}  // namespace starfeed
