#include "server/cli/recorded_run.h"

#include "server/formats/json_file.h"

namespace starfeed {

RecordedRun::RecordedRun(const std::filesystem::path& model,
                         std::span<const std::string> assignments) {
  const std::filesystem::path file = model / "starfeed.json";
  if (std::error_code error; !std::filesystem::exists(file, error)) {
    throw ConfigError(
        "--model {} has no starfeed.json: name the folder of a model that has "
        "trained with starfeed.stardist.train for an epoch or more.",
        model.string());
  }
  std::string settings_text;
  read_json_file(file, "a run's record", [&](const nlohmann::json& record) {
    if (record.at("version").get<int>() > 2)
      throw ConfigError("{} is of a version that is not known: upgrade Starfeed.", file.string());
    if (member(record, "config").is_null()) {
      throw ConfigError(
          "{} has no config, as an earlier Starfeed trained the model: preview the "
          "config's file, with --start.",
          file.string());
    }
    settings_text = record["config"].dump();
    nlohmann::json keys = record.at("recipe");
    for (const std::string& each : assignments)
      keys.erase(each.substr(0, each.find_first_of(".=")));
    recipe = keys.dump();
    data_fingerprint = record.at("data_fingerprint");
    first_batch = record.at("first_batch");
    steps_done =
        record.at("epochs_done").get<uint64_t>() * record.at("steps_per_epoch").get<uint64_t>();
    had_augmenter = !record.at("augmenter").is_null();
  });
  ConfigNode settings = parse_yaml(settings_text, file.string(), model);
  apply_assignments(assignments, settings);
  config = read_config(std::move(settings));
}

}  // namespace starfeed
