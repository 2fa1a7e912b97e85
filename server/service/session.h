// One client's stream: takes its requests, has the pool make the batches, and gives back the
// responses in order. It knows the protocol's messages, but not gRPC.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/base/mutex.h"
#include "server/common/errors.h"
#include "server/service/batch_maker.h"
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
  Session(Engine& engine, const v1::Open& open, std::shared_ptr<FairQueue::Client> client);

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
  // But for `state`, it belongs to the one task that has taken it.
  struct Job : BatchJob {
    enum class State { kWaiting, kTaken, kDone };

    State state = State::kWaiting;

    bool is_done() const { return state == State::kDone; }
  };
  using Round = std::vector<std::shared_ptr<Job>>;

  Session(Engine& engine, const v1::Open& open, std::shared_ptr<FairQueue::Client> client,
          Recipe recipe);

  void end_with(const Error& error) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<Error> check_item(const v1::Fetch::Item& item) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // A message costs a Python client a tenth of what a small batch costs to make. So filled slots
  // wait briefly for one another, while there is work enough to keep the threads busy.
  bool can_hold_back() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void fetch_ahead(const v1::Fetch& fetch);
  void submit(const std::shared_ptr<Job>& job, FairQueue::Place place);
  // The job, and on OpenCL the later ones that share its launch.
  Round take_round(const std::shared_ptr<Job>& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Makes the batch's next few samples, and returns the seconds that it took.
  double run(const std::shared_ptr<Job>& job);
  // A job that fails has its failure for a response. Throws Cancelled.
  void make(const Round& round, size_t most_samples, StageTimes& times);

  Engine& engine_;
  const MemoryBudget::Grant grant_;  // Before all that it pays for.
  const std::shared_ptr<FairQueue::Client> client_;
  Pipeline pipeline_;
  std::optional<SharedSlots> slots_;
  BatchMaker maker_;
  std::string slots_problem_;
  v1::Client identity_;

  mutable Mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Job>> jobs_ ABSL_GUARDED_BY(mutex_);  // In flight, as asked for.
  bool finishing_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<bool> cancelled_ = false;  // The kernels read it without the mutex.
  size_t slice_ ABSL_GUARDED_BY(mutex_) = 1;
  uint64_t served_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string_view transport_ ABSL_GUARDED_BY(mutex_);
  RateMeter patch_rate_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace starfeed
