// Streams training batches from a Starfeed daemon. Failures are thrown as Error.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace starfeed::client {

struct Error : std::runtime_error {
  // kConfig names a recipe key, an option or versions that differ, kData a file, and kDevice a
  // device that has failed or that trains. kUnavailable is a daemon that is silent, loading or
  // gone, kProtocol a message that makes no sense, and kOther a fault of the daemon's.
  enum class Kind { kOther, kConfig, kData, kDevice, kUnavailable, kProtocol };
  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind(kind) {}
  Kind kind;
};

enum class Split { kTrain, kValidation, kTest, kUnlabelled };
enum class Transport { kAuto, kSharedMemory, kGrpc };

struct StreamOptions {
  std::string recipe_json = {};  // Its keys replace those of the daemon's recipe.
  Split split = Split::kTrain;
  // The stream has `count` batches, at start + rank, start + rank + world_size and so on.
  uint64_t start = 0;
  std::optional<uint64_t> count = {};
  uint32_t rank = 0;
  uint32_t world_size = 1;
  bool with_labels = false;
  Transport transport = Transport::kAuto;
  uint32_t prefetch = 0;  // 0 leaves it to the daemon.
  // The GPUs that this process trains on, by index of `starfeed devices`, UUID or PCI address; by
  // default its first visible one. A daemon that makes its batches on one of them refuses.
  std::optional<std::vector<std::string>> training_devices = {};
};

// In C order, with samples first and channels last. Empty if the stream has no such array.
struct Array {
  std::string dtype;  // NumPy's name, such as "float32", "float16" or "int64".
  std::vector<size_t> shape;
  std::span<std::byte> bytes;  // Writable, and aligned for the dtype.
};

struct Source {
  std::string name;
  std::vector<int32_t> origin;
  uint64_t frame = 0;
  std::string dataset;  // Its source's name, or "synthetic" for generated cells.
  uint32_t dataset_number = 0;
};

// Copies share their arrays. A batch may outlive its stream, and be dropped on any thread.
struct Batch {
  uint64_t index = 0;
  std::vector<Source> sources;
  Array image, prob, dist_and_mask, prob_class, labels;
  bool in_shared_memory = false;
  std::shared_ptr<std::byte> memory;         // Keeps the arrays valid.
  std::map<std::string, Array> arrays = {};  // All that are present, those above too.
};

struct StreamInfo {
  std::string recipe_json;  // With defaults and `auto` resolved.
  std::string fingerprint;
  std::vector<float> rays;              // StarDist's, as [ray][axis].
  std::optional<uint64_t> batch_count;  // Of a finite split, over all ranks.
  std::vector<std::string> warnings;    // Where the recipe does not suit the data.
};

// For one thread at a time. It may outlive its feed.
class Stream {
 public:
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  const StreamInfo& info() const;
  // The next batch in order, or nothing at the end. If the daemon is lost, it goes on with one that
  // comes back within the timeout. After kUnavailable it may be called again, and after any other
  // error it always throws.
  std::optional<Batch> next();

 private:
  friend class Feed;
  class Reader;
  explicit Stream(std::unique_ptr<Reader> reader);
  std::unique_ptr<Reader> reader_;
};

// What the daemon asks of its clients. The certificates and the key are PEM text. With a token
// alone, the daemon must have the certificate.pem of STARFEED_TLS_DIR, or of ~/.config/starfeed.
struct Access {
  std::string token = {};
  bool tls = false;
  std::string ca = {};  // With `tls` and by default, the system's authorities.
  std::string certificate = {};
  std::string key = {};
  std::string server_name = {};  // In the daemon's certificate, if it is not the address's host.
  bool insecure = false;  // Uses clear text, even for the token and with another user's daemon.
};

class Connection;

// Safe to share among threads.
class Feed {
 public:
  // Waits up to `timeout` for the daemon at "HOST:PORT" or "unix:PATH" to listen and to finish
  // loading. From then on the timeout counts silence only: a busy daemon is waited for.
  explicit Feed(const std::string& address,
                std::chrono::milliseconds timeout = std::chrono::seconds(30),
                const Access& access = {});

  Stream stream(const StreamOptions& options = {}) const;

 private:
  std::shared_ptr<const Connection> connection_;
};

}  // namespace starfeed::client
