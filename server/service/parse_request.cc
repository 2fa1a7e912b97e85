#include "server/service/parse_request.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "server/common/errors.h"

namespace starfeed {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// Stops once `left` is negative. No request's type holds itself, so the depth is bounded.
bool count_fields(CodedInputStream& in, const Descriptor& type, int& left) {
  for (uint32_t tag = in.ReadTag(); tag != 0; tag = in.ReadTag()) {
    const WireFormatLite::WireType wire = WireFormatLite::GetTagWireType(tag);
    if (--left < 0 || wire == WireFormatLite::WIRETYPE_START_GROUP) return false;
    const auto* field = type.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
    if (field == nullptr || field->message_type() == nullptr ||
        wire != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&in, tag)) return false;
      continue;
    }
    const CodedInputStream::Limit outer = in.ReadLengthAndPushLimit();
    if (!count_fields(in, *field->message_type(), left)) return false;
    in.PopLimit(outer);
  }
  return true;
}

}  // namespace

void parse_request(std::string_view bytes, int most_fields, google::protobuf::Message& request) {
  const auto size = static_cast<int>(bytes.size());
  CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  int left = most_fields;
  if (count_fields(in, *request.GetDescriptor(), left) &&
      request.ParseFromArray(bytes.data(), size))
    return;
  if (left < 0) throw RunError("a request has over {} fields: send less at once.", most_fields);
  throw RunError("a request cannot be read: match the client's version to the daemon's.");
}

}  // namespace starfeed
