// The C++ client against real sessions in one process, for ThreadSanitizer. Only gRPC is left out,
// as the sanitizer cannot see into its prebuilt library.
#include "starfeed/client.h"

#include <gtest/gtest.h>

#include <future>

#include "client/cpp/src/connection.h"
#include "server/service/session.h"
#include "tests/support/small_daemon.h"

namespace starfeed::client {
namespace {

Engine& engine() {
  static SmallDaemon daemon;
  return daemon.engine;
}

class SessionCall final : public Call {
 public:
  ~SessionCall() override { session_->cancel(); }

  void send(const v1::StreamRequest& request) override {
    if (session_) return session_->handle(request);
    session_ =
        std::make_shared<Session>(engine(), request.open(), std::make_shared<FairQueue::Client>());
    ready_.push_back(session_->opened());
  }

  v1::StreamResponse receive() override {
    if (ready_.empty()) {
      for (v1::StreamResponse& each : session_->next_responses()) ready_.push_back(std::move(each));
    }
    v1::StreamResponse response = std::move(ready_.at(0));
    ready_.pop_front();
    return response;
  }

 private:
  std::shared_ptr<Session> session_;
  std::deque<v1::StreamResponse> ready_;
};

std::string bytes_of(const Batch& batch) {
  std::string all;
  for (const auto& [name, array] : batch.arrays)
    all.append(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
  return all;
}

// Each batch is read and dropped on another thread, and the stream is left with some in flight.
std::vector<std::string> read_some(const Feed& feed, Transport transport) {
  Stream stream =
      feed.stream({.recipe_json = R"({"targets": ["stardist", "cellpose", "hover", "unet"]})",
                   .with_labels = true,
                   .transport = transport,
                   .prefetch = 3});
  std::vector<std::future<std::string>> readers(24);
  for (auto& reader : readers) {
    reader = std::async(std::launch::async, [batch = stream.next()]() mutable {
      return bytes_of(*std::exchange(batch, std::nullopt));
    });
  }
  std::vector<std::string> all(readers.size());
  std::transform(readers.begin(), readers.end(), all.begin(), [](auto& one) { return one.get(); });
  return all;
}

TEST(Client, ThreadsThatShareAFeedGetTheSameBatchesOverBothTransports) {
  const Feed feed("");
  std::vector<std::future<std::vector<std::string>>> trainers(6);
  for (size_t i = 0; i < trainers.size(); ++i) {
    trainers[i] = std::async(std::launch::async, read_some, feed,
                             i % 2 == 0 ? Transport::kGrpc : Transport::kSharedMemory);
  }
  const std::vector<std::string> expected = read_some(feed, Transport::kGrpc);
  EXPECT_NE(expected[0], expected[1]);
  for (auto& trainer : trainers) EXPECT_TRUE(trainer.get() == expected);
}

TEST(Client, AStreamWithoutTargetsHasTheImageAndTheLabels) {
  const Batch batch = *Feed("").stream({.recipe_json = R"({"targets": []})"}).next();
  EXPECT_EQ(batch.arrays.size(), 2);
  EXPECT_EQ(batch.arrays.at("labels").bytes.data(), batch.labels.bytes.data());
  EXPECT_TRUE(batch.prob.bytes.empty());
}

}  // namespace

std::shared_ptr<const Connection> connect(const std::string& /*address*/,
                                          std::chrono::milliseconds /*timeout*/,
                                          const Access& /*access*/) {
  return nullptr;
}
std::chrono::milliseconds timeout_of(const std::shared_ptr<const Connection>& /*connection*/) {
  return {};
}
v1::GetStatusResponse status_of(const std::shared_ptr<const Connection>& /*connection*/) {
  return engine().status();
}
std::unique_ptr<Call> start_call(const std::shared_ptr<const Connection>& /*connection*/) {
  return std::make_unique<SessionCall>();
}

}  // namespace starfeed::client
