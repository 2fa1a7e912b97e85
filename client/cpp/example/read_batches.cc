// Prints a line for each batch of a stream, and can save the arrays' bytes.
#include <starfeed/client.h>

#include <cstdlib>
#include <deque>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

namespace sf = starfeed::client;

namespace {

using Settings = std::map<std::string, std::string>;

std::optional<std::vector<std::string>> devices_of(const std::string& list) {
  if (list == "auto") return std::nullopt;
  std::vector<std::string> ids;
  std::istringstream items(list);
  for (std::string id; std::getline(items, id, ',');) ids.push_back(id);
  return ids;
}

sf::StreamOptions options_of(const Settings& settings) {
  const std::map<std::string, sf::Split> splits = {{"train", sf::Split::kTrain},
                                                   {"validation", sf::Split::kValidation},
                                                   {"test", sf::Split::kTest}};
  const std::map<std::string, sf::Transport> transports = {{"auto", sf::Transport::kAuto},
                                                           {"shm", sf::Transport::kSharedMemory},
                                                           {"grpc", sf::Transport::kGrpc}};
  return {.recipe_json = settings.at("recipe"),
          .split = splits.at(settings.at("split")),
          .start = std::stoull(settings.at("start")),
          .count = std::stoull(settings.at("count")),
          .rank = static_cast<uint32_t>(std::stoul(settings.at("rank"))),
          .world_size = static_cast<uint32_t>(std::stoul(settings.at("world_size"))),
          .with_labels = std::stoi(settings.at("with_labels")) != 0,
          .transport = transports.at(settings.at("transport")),
          .training_devices = devices_of(settings.at("training_devices"))};
}

std::string text_of(const std::string& file) {
  std::ifstream in(file);
  if (!in) throw std::runtime_error(file + " cannot be read");
  return {std::istreambuf_iterator<char>(in), {}};
}

sf::Access access_of(const Settings& settings) {
  const char* token = std::getenv("STARFEED_TOKEN");
  return {.token = token == nullptr ? "" : token,
          .ca = text_of(settings.at("ca")),
          .certificate = text_of(settings.at("certificate")),
          .key = text_of(settings.at("key")),
          .insecure = std::stoi(settings.at("insecure")) != 0};
}

void consume(const sf::Batch& batch, std::ostream& output) {
  std::cout << batch.index << (batch.in_shared_memory ? " shm" : " grpc");
  for (const sf::Source& source : batch.sources) {
    std::cout << ' ' << source.name;
    for (const int32_t coordinate : source.origin) std::cout << ',' << coordinate;
  }
  std::cout << '\n' << std::flush;
  for (const auto& [name, array] : batch.arrays)
    output.write(reinterpret_cast<const char*>(array.bytes.data()), std::ssize(array.bytes));
}

void read_batches(const Settings& settings) {
  std::ofstream output;
  output.exceptions(std::ios::failbit | std::ios::badbit);
  output.open(settings.at("output"), std::ios::binary);
  const sf::Feed feed(settings.at("address"),
                      std::chrono::milliseconds(std::stoll(settings.at("timeout_ms"))),
                      access_of(settings));
  std::deque<sf::Batch> kept;  // As a trainer keeps batches while they upload.
  for (sf::Stream stream = feed.stream(options_of(settings)); auto batch = stream.next();) {
    kept.push_back(std::move(*batch));
    if (kept.size() <= std::stoull(settings.at("keep"))) continue;
    consume(kept.front(), output);
    kept.pop_front();
  }
  for (const sf::Batch& batch : kept) consume(batch, output);
  output.close();
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings = {{"address", "127.0.0.1:50051"},
                       {"timeout_ms", "30000"},
                       {"ca", "/dev/null"},
                       {"certificate", "/dev/null"},
                       {"key", "/dev/null"},
                       {"insecure", "0"},
                       {"recipe", "{}"},
                       {"split", "train"},
                       {"start", "0"},
                       {"count", "10"},
                       {"rank", "0"},
                       {"world_size", "1"},
                       {"with_labels", "0"},
                       {"transport", "auto"},
                       {"training_devices", "auto"},
                       {"keep", "0"},
                       {"output", "/dev/null"}};
  const Settings defaults = settings;
  for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos || !settings.contains(argument.substr(0, equals))) {
      std::cerr << "usage: read_batches";
      for (const auto& [key, value] : defaults) std::cerr << " [" << key << '=' << value << ']';
      std::cerr << '\n';
      return 2;
    }
    settings[argument.substr(0, equals)] = argument.substr(equals + 1);
  }
  read_batches(settings);
} catch (const sf::Error& error) {
  const char* kinds[] = {"other", "config", "data", "device", "unavailable", "protocol"};
  std::cerr << kinds[static_cast<int>(error.kind)] << ": " << error.what() << '\n';
  return 1;
} catch (const std::exception& error) {
  std::cerr << "a bad setting, or output that cannot be written: " << error.what() << '\n';
  return 2;
}
