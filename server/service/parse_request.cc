#include "server/service/parse_request.h"

#include <google/protobuf/io/coded_stream.h>

#include "server/common/errors.h"

namespace starfeed {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::io::CodedInputStream;

enum WireType { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

bool skip_value(CodedInputStream& in, uint32_t wire) {
  if (uint64_t value = 0; wire == kVarint) return in.ReadVarint64(&value);
  if (int size = 0; wire == kLengthDelimited) return in.ReadVarintSizeAsInt(&size) && in.Skip(size);
  return (wire == kFixed64 || wire == kFixed32) && in.Skip(wire == kFixed64 ? 8 : 4);
}

// Stops once `left` is negative. No request's type holds itself, so the depth is bounded.
bool count_fields(CodedInputStream& in, const Descriptor& type, int& left) {
  for (uint32_t tag = in.ReadTag(); tag != 0; tag = in.ReadTag()) {
    if (--left < 0) return false;
    const uint32_t wire = tag & 7;
    const auto* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
    if (field == nullptr || field->message_type() == nullptr || wire != kLengthDelimited) {
      if (!skip_value(in, wire)) return false;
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
  throw RunError("a request cannot be read: send the messages of starfeed.proto.");
}

}  // namespace starfeed
