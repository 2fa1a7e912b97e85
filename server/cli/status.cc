#include <nlohmann/json.hpp>

#include "server/cli/commands.h"
#include "server/common/errors.h"
#include "server/service/rpc.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed {
namespace {

const char* state_name(const v1::GetStatusResponse& status) {
  if (status.state() == v1::GetStatusResponse::STATE_FAILED) return "failed";
  return status.state() == v1::GetStatusResponse::STATE_SERVING ? "serving" : "loading";
}

const char* split_name(const v1::StreamStatus& stream) {
  return stream.split() == v1::SPLIT_TRAIN ? "train" : "validation";
}

// Protobuf's own JSON would give the 64-bit counts as strings.
void print_json(const v1::GetStatusResponse& status) {
  using Json = nlohmann::ordered_json;
  Json report{{"state", state_name(status)},
              {"activity", status.activity()},
              {"version", status.version()},
              {"device", status.device()},
              {"uptime_seconds", status.uptime_seconds()},
              {"batches_served", status.batches_served()},
              {"data", nullptr},
              {"streams", Json::array()}};
  if (const v1::DataSummary& data = status.data(); status.has_data()) {
    report["data"] = {
        {"dimensions", data.dimensions()},     {"channels", data.channels()},
        {"train_images", data.train_images()}, {"validation_images", data.validation_images()},
        {"objects", data.objects()},           {"bytes", data.bytes()},
        {"cached_bytes", data.cached_bytes()}};
  }
  for (const v1::StreamStatus& stream : status.streams()) {
    report["streams"].push_back({{"id", stream.id()},
                                 {"split", split_name(stream)},
                                 {"transport", stream.transport()},
                                 {"recipe", stream.recipe()},
                                 {"batches_served", stream.batches_served()},
                                 {"patches_per_second", stream.patches_per_second()}});
  }
  fmt::print("{}\n", report.dump(2));
}

void print_text(const v1::GetStatusResponse& status) {
  const auto row = [](std::string_view title, const std::string& text) {
    fmt::print("{:<9}{}\n", title, printable(text));
  };
  row("daemon", fmt::format("starfeed {}, {}, up for {:.0f} s", status.version(),
                            state_name(status), status.uptime_seconds()));
  row("device", status.device());
  if (status.state() == v1::GetStatusResponse::STATE_FAILED) row("problem", status.activity());
  const v1::DataSummary& data = status.data();
  row("data",
      !status.has_data()
          ? status.activity()
          : fmt::format("{}D, {}, {} for training and {} for validation, {}, {}", data.dimensions(),
                        count_of(data.channels(), "channel"),
                        count_of(data.train_images(), "image"), data.validation_images(),
                        count_of(static_cast<int64_t>(data.objects()), "object"),
                        format_bytes(static_cast<double>(data.bytes() + data.cached_bytes()))));
  row("batches", std::to_string(status.batches_served()));
  row("streams", std::to_string(status.streams_size()));
  for (const v1::StreamStatus& stream : status.streams()) {
    row(fmt::format("  #{}", stream.id()),
        fmt::format("{}, {}, {}: {} batches, {:.0f} patches/s", split_name(stream), stream.recipe(),
                    stream.transport().empty() ? "idle" : stream.transport(),
                    stream.batches_served(), stream.patches_per_second()));
  }
}

}  // namespace

void status(const StatusOptions& options) {
  const auto timeout = std::chrono::milliseconds(std::llround(options.timeout_seconds * 1000));
  const v1::GetStatusResponse answer = ask_status(options.address, timeout);
  options.json ? print_json(answer) : print_text(answer);
}

}  // namespace starfeed
