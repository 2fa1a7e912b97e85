// One client's stream: takes its requests, has the pool make the batches, and gives back the
// responses in order. It knows the protocol's messages, but not gRPC.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "server/common/errors.h"
#include "server/pipeline/batch_writer.h"
#include "server/service/engine.h"
#include "server/service/rate_meter.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed {

// Counts the error too.
v1::StreamResponse failure_response(const Engine& engine, const Error& error);

// Thread-safe. Held by shared_ptr, because batches that are being made keep it alive.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // The engine must have loaded. Throws Error.
  Session(Engine& engine, const v1::Open& open, std::shared_ptr<FairQueue::Lane> lane);

  v1::StreamResponse opened() const;

  void handle(v1::StreamRequest request);
  // No more requests will come; those in flight are still answered.
  void finish();
  // Likewise, and then the client gets this error.
  void refuse_more(const Error& error);
  // The client is gone: its batches are dropped, even in the making.
  void cancel();

  // Waits for responses. Returns none once the stream is over.
  std::vector<v1::StreamResponse> next_responses();

  v1::StreamStatus status() const;

 private:
  struct Job {
    v1::Fetch::Item item;
    bool done = false;
    size_t samples = 0;  // Made so far.
    size_t bytes = 0;
    std::vector<v1::StreamResponse> responses;
  };

  Session(Engine& engine, const v1::Open& open, std::shared_ptr<FairQueue::Lane> lane,
          Recipe recipe);

  // Precondition: the mutex is held.
  void end_with(const Error& error);
  std::optional<Error> objection(const v1::Fetch::Item& item) const;
  // A message costs a Python client a tenth of what a small batch costs to make. So filled slots
  // wait briefly for one another, while there is work enough to keep the threads busy.
  bool can_hold_back() const;
  void submit(const std::shared_ptr<Job>& job, FairQueue::Place place);
  // Makes the batch's next few samples, and returns the seconds that it took.
  double run(const std::shared_ptr<Job>& job);
  // Returns whether the batch is whole.
  bool make(Job& job, size_t most_samples, StageTimes& times);

  Engine& engine_;
  const MemoryBudget::Grant grant_;  // Before all that it pays for.
  const std::shared_ptr<FairQueue::Lane> lane_;
  Pipeline pipeline_;
  BatchWriter writer_;
  std::optional<SharedSlots> slots_;
  std::vector<DenseSlot> slot_contents_;  // Each for the one job that fills it.
  std::string slots_problem_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Job>> jobs_;  // In flight, in the order asked for.
  bool finishing_ = false;
  std::atomic<bool> cancelled_ = false;  // The kernels read it without the mutex.
  size_t slice_ = 1;
  uint64_t served_ = 0;
  std::string_view transport_;
  RateMeter patch_rate_;
};

}  // namespace starfeed
