#include <nlohmann/json.hpp>
#include <set>

#include "server/cli/commands.h"
#include "server/cli/table.h"
#include "server/common/errors.h"
#include "server/config/split.h"
#include "server/network/ask_status.h"

namespace starfeed {
namespace {

using Json = nlohmann::ordered_json;

const char* state_name(const v1::GetStatusResponse& status) {
  if (status.state() == v1::GetStatusResponse::STATE_FAILED) return "failed";
  if (status.state() == v1::GetStatusResponse::STATE_DRAINING) return "draining";
  return status.state() == v1::GetStatusResponse::STATE_SERVING ? "serving" : "loading";
}

std::string_view split_name(const v1::StreamStatus& stream) {
  return name_of(static_cast<Split>(std::min<int>(stream.split(), v1::SPLIT_UNLABELLED)));
}

using TargetList = google::protobuf::RepeatedPtrField<v1::TargetStatus>;

Json json_of(const TargetList& targets) {
  Json list = Json::array();
  for (const auto& each : targets)
    list.push_back({{"name", each.name()}, {"device", each.device()}});
  return list;
}

std::string text_of(const TargetList& targets) {
  std::string text;
  for (const auto& each : targets)
    text += fmt::format("{}{} on {}", text.empty() ? "" : ", ", each.name(), each.device());
  return text;
}

// Protobuf's own JSON would give the 64-bit counts as strings.
Json json_of(const v1::GetStatusResponse& status) {
  Json report{{"state", state_name(status)},
              {"activity", status.activity()},
              {"version", status.version()},
              {"device", status.device()},
              {"targets", json_of(status.targets())},
              {"uptime_seconds", status.uptime_seconds()},
              {"batches_served", status.batches_served()},
              {"data", nullptr},
              {"streams", Json::array()}};
  if (const v1::DataSummary& data = status.data(); status.has_data()) {
    report["data"] = {{"dimensions", data.dimensions()},
                      {"channels", data.channels()},
                      {"train_images", data.train_images()},
                      {"validation_images", data.validation_images()},
                      {"unlabelled_images", data.unlabelled_images()},
                      {"objects", data.objects()},
                      {"memory_bytes", data.memory_bytes()},
                      {"cache_bytes", data.cache_bytes()},
                      {"fingerprint", data.fingerprint()}};
  }
  for (const v1::StreamStatus& stream : status.streams()) {
    report["streams"].push_back({{"id", stream.id()},
                                 {"client",
                                  {{"host", stream.client().host()},
                                   {"process", stream.client().process()},
                                   {"rank", stream.client().rank()}}},
                                 {"split", split_name(stream)},
                                 {"transport", stream.transport()},
                                 {"description", stream.description()},
                                 {"targets", json_of(stream.targets())},
                                 {"batches_served", stream.batches_served()},
                                 {"patches_per_second", stream.patches_per_second()}});
  }
  return report;
}

void print_text(const v1::GetStatusResponse& status) {
  const auto row = [](std::string_view title, const std::string& text) {
    fmt::print("{:<9}{}\n", title, printable(text));
  };
  row("daemon", fmt::format("starfeed {}, {}, up for {:.0f} s", status.version(),
                            state_name(status), status.uptime_seconds()));
  row("device", status.device());
  if (!status.targets().empty()) row("targets", text_of(status.targets()));
  if (status.state() == v1::GetStatusResponse::STATE_FAILED) row("problem", status.activity());
  const v1::DataSummary& data = status.data();
  row("data",
      !status.has_data()
          ? status.activity()
          : fmt::format(
                "{}D, {}, {} for training and {} for validation, {}, {}", data.dimensions(),
                count_of(data.channels(), "channel"), count_of(data.train_images(), "image"),
                data.validation_images(), count_of(static_cast<int64_t>(data.objects()), "object"),
                format_bytes(static_cast<double>(data.memory_bytes() + data.cache_bytes()))));
  if (data.unlabelled_images() > 0) row("", count_of(data.unlabelled_images(), "unlabelled image"));
  row("batches", std::to_string(status.batches_served()));
  row("streams", std::to_string(status.streams_size()));
  for (const v1::StreamStatus& stream : status.streams()) {
    row(fmt::format("  #{}", stream.id()),
        fmt::format("{}, {}, {}: {} batches, {:.0f} patches/s", split_name(stream),
                    stream.description(), stream.transport().empty() ? "idle" : stream.transport(),
                    stream.batches_served(), stream.patches_per_second()));
    if (const v1::Client& client = stream.client(); client.process() != 0)
      row("", fmt::format("for process {} on {}, rank {}", client.process(), client.host(),
                          client.rank()));
    const std::string targets = text_of(stream.targets());
    if (!targets.empty() && targets != text_of(status.targets())) row("", targets);
  }
}

bool is_serving(const StatusAnswer& answer) {
  return answer.status.state() == v1::GetStatusResponse::STATE_SERVING;
}

double rate_of(const v1::GetStatusResponse& status) {
  double rate = 0;
  for (const v1::StreamStatus& stream : status.streams()) rate += stream.patches_per_second();
  return rate;
}

void print_fleet(const std::vector<StatusAnswer>& answers, bool json) {
  std::vector<Row> rows{{"ADDRESS", "STATE", "VERSION", "DATA", "STREAMS", "BATCHES", "PATCHES/S"}};
  Json daemons = Json::array();
  std::set<std::string> data;
  double rate = 0;
  for (const auto& [address, status, problem] : answers) {
    Json& entry = daemons.emplace_back(Json{{"address", printable(address)}});
    if (!problem.empty()) {
      entry.update({{"state", "unreachable"}, {"problem", printable(problem)}});
      rows.push_back({address, "unreachable"});
      continue;
    }
    entry.update(json_of(status));
    rows.push_back({address, state_name(status), status.version(),
                    status.data().fingerprint().substr(0, 8), std::to_string(status.streams_size()),
                    std::to_string(status.batches_served()),
                    fmt::format("{:.0f}", rate_of(status))});
    if (status.has_data()) data.insert(status.data().fingerprint());
    rate += rate_of(status);
  }
  const auto serving = std::count_if(answers.begin(), answers.end(), is_serving);
  if (json) {
    const Json report{{"serving", serving},
                      {"same_data", data.size() <= 1},
                      {"patches_per_second", rate},
                      {"daemons", daemons}};
    return fmt::print("{}\n", report.dump(2));
  }
  print_table(rows);
  fmt::print("\n{} of {} serving, {:.0f} patches/s\n", serving, answers.size(), rate);
  if (data.size() > 1) fmt::print("their data differs, so no client can use them together\n");
  for (const StatusAnswer& answer : answers) {
    if (!answer.problem.empty()) fmt::print("{}\n", printable(answer.problem));
  }
}

StatusRequest request_of(const StatusOptions& options) {
  StatusRequest question{std::chrono::milliseconds(std::llround(options.timeout_seconds * 1000)),
                         load_token(options.token_file, "--token-file"), std::nullopt,
                         options.server_name, options.insecure};
  if (options.tls || !options.ca.empty() || !options.key.empty() || !options.server_name.empty())
    question.tls = load_tls({options.certificate, options.key, options.ca}, "--");
  if (question.tls && options.ca.empty()) question.tls->ca = system_authorities();
  return question;
}

}  // namespace

void status(const StatusOptions& options) {
  const std::vector<StatusAnswer> answers =
      ask_status(find_daemons(options.addresses), request_of(options));
  const std::string& first = options.addresses.front();
  if (answers.empty()) {
    throw RunError("{} lists no daemon: start some with `starfeed serve CONFIG --announce PATH`.",
                   first);
  }
  const auto answered = [](const StatusAnswer& answer) { return answer.problem.empty(); };
  if (options.fleet || options.addresses.size() > 1 || answers.size() > 1 ||
      first.starts_with("file:")) {
    print_fleet(answers, options.json);
  } else if (const StatusAnswer& only = answers.front(); answered(only)) {
    options.json ? fmt::print("{}\n", json_of(only.status).dump(2)) : print_text(only.status);
  }
  std::fflush(stdout);
  if (std::none_of(answers.begin(), answers.end(), answered))
    throw RunError("{}", answers.front().problem);
  const auto idle = std::find_if_not(answers.begin(), answers.end(), is_serving);
  if (options.check && idle != answers.end())
    throw RunError("not every daemon is serving: see the log of {}.", idle->address);
}

}  // namespace starfeed
