#include "starfeed/client.h"

#include <algorithm>
#include <deque>
#include <thread>

#include <sys/utsname.h>
#include <unistd.h>
#include "connection.h"
#include "expect.h"
#include "layout.h"
#include "slots.h"
#include "training_devices.h"

namespace starfeed::client {
namespace {

v1::Opened open(Call& call, const StreamOptions& options) {
  v1::StreamRequest request;
  v1::Open& open = *request.mutable_open();
  open.set_recipe_json(options.recipe_json);
  open.set_split(static_cast<v1::Split>(options.split));
  open.set_with_labels(options.with_labels);
  open.set_shared_memory(options.transport != Transport::kGrpc);
  open.set_prefetch(options.prefetch);
  if (utsname system{}; uname(&system) == 0) open.mutable_client()->set_host(system.nodename);
  open.mutable_client()->set_process(getpid());
  open.mutable_client()->set_rank(options.rank);
  for (const std::string& id : options.training_devices.value_or(std::vector<std::string>()))
    open.add_training_devices(id);
  call.send(request);
  const v1::StreamResponse response = call.receive();
  expect(response.opened().prefetch() > 0, "no usable answer to `open`");
  return response.opened();
}

uint64_t batches_of(const StreamOptions& options, std::optional<uint64_t> batch_count) {
  const uint64_t end = batch_count.value_or(UINT64_MAX);
  if (options.start >= end || options.rank >= end - options.start) return 0;
  const uint64_t available = (end - options.start - options.rank - 1) / options.world_size + 1;
  return std::min(available, options.count.value_or(UINT64_MAX));
}

Source source_of(const v1::Source& source) {
  return {source.name(),
          {source.origin().begin(), source.origin().end()},
          source.frame(),
          source.dataset(),
          source.dataset_number()};
}

// The batches of one call.
class Session {
 public:
  Session(std::unique_ptr<Call> call, const StreamOptions& options)
      : call_(std::move(call)),
        opened_(open(*call_, options)),
        layout_(opened_),
        next_index_(options.start + options.rank),
        stride_(options.world_size) {
    info.recipe_json = opened_.recipe_json();
    info.fingerprint = opened_.fingerprint();
    info.warnings.assign(opened_.warnings().begin(), opened_.warnings().end());
    info.rays.assign(opened_.rays().begin(), opened_.rays().end());
    if (opened_.has_batch_count()) info.batch_count = opened_.batch_count();
    unasked_ = batches_of(options, info.batch_count);
    if (opened_.has_shared_memory()) slots_ = Slots::take(opened_.shared_memory());
    if (!slots_ && options.transport == Transport::kSharedMemory) {
      const std::string why = opened_.has_shared_memory() ? "this process cannot take the slots"
                                                          : opened_.shared_memory_problem();
      throw Error(Error::Kind::kConfig, "no shared memory (" + why + "): use Transport::kAuto.");
    }
    fetch();
  }

  std::optional<Batch> next() {
    if (awaited_.empty()) return std::nullopt;
    Request request = std::move(awaited_.front());
    awaited_.pop_front();
    Batch batch = request.lease.memory ? receive_filled(request) : receive_packed(request);
    batch.index = request.index;
    fetch();
    return batch;
  }

  StreamInfo info;

 private:
  struct Request {
    uint64_t index;
    Slots::Lease lease;
  };

  // With no slot free a batch comes packed, so a caller that keeps batches cannot stall the stream.
  void fetch() {
    constexpr uint32_t kMaxPrefetch = 64;
    v1::StreamRequest request;
    for (; unasked_ > 0 && awaited_.size() < std::min(opened_.prefetch(), kMaxPrefetch);
         --unasked_, next_index_ += stride_) {
      awaited_.push_back({next_index_, slots_ ? slots_->lease() : Slots::Lease()});
      v1::Fetch::Item& item = *request.mutable_fetch()->add_items();
      item.set_index(next_index_);
      if (awaited_.back().lease.memory) item.set_slot(awaited_.back().lease.slot);
    }
    if (request.has_fetch()) call_->send(request);
  }

  Batch receive_filled(const Request& request) {
    if (filled_.empty()) {
      const v1::StreamResponse response = call_->receive();
      filled_.assign(response.filled().batches().begin(), response.filled().batches().end());
    }
    expect(!filled_.empty() && filled_.front().index() == request.index &&
               filled_.front().slot() == request.lease.slot,
           "a batch out of turn");
    std::vector<Source> sources;
    for (const v1::Source& source : filled_.front().sources()) sources.push_back(source_of(source));
    filled_.pop_front();
    return layout_.make_batch(std::move(sources), request.lease.memory);
  }

  Batch receive_packed(const Request& request) {
    const v1::StreamResponse response = call_->receive();
    const v1::Packed& header = response.packed();
    expect(response.has_packed() && header.index() == request.index, "a batch out of turn");
    // Grown by what arrives, never by what the header claims.
    for (body_.clear(); body_.size() < header.bytes();) {
      const v1::StreamResponse part = call_->receive();
      expect(!part.chunk().empty() && part.chunk().size() <= header.bytes() - body_.size(),
             "chunks that do not add up");
      body_ += part.chunk();
    }
    std::vector<Source> sources;
    for (const auto& sample : header.samples()) sources.push_back(source_of(sample.source()));
    Batch batch = layout_.make_batch(std::move(sources), nullptr);
    layout_.expand(header, std::as_bytes(std::span(body_)), batch);
    return batch;
  }

  std::unique_ptr<Call> call_;
  v1::Opened opened_;
  Layout layout_;
  std::shared_ptr<Slots> slots_;
  uint64_t next_index_, stride_, unasked_ = 0;
  std::deque<Request> awaited_;
  std::deque<v1::Filled::Batch> filled_;
  std::string body_;
};

}  // namespace

// A batch depends on its index alone, so another call goes on where a broken one stopped.
class Stream::Reader {
 public:
  Reader(std::shared_ptr<const Connection> connection, StreamOptions options)
      : connection_(std::move(connection)),
        rest_(std::move(options)),
        session_(open_session()),
        info_(session_->info) {}

  const StreamInfo& info() const { return info_; }

  std::optional<Batch> next() {
    using Clock = std::chrono::steady_clock;
    if (failure_) std::rethrow_exception(failure_);
    for (std::optional<Clock::time_point> deadline;;) {
      try {
        return take();
      } catch (const Error& error) {
        session_.reset();
        if (error.kind != Error::Kind::kUnavailable) failure_ = std::current_exception();
        if (!deadline) deadline = Clock::now() + timeout_of(connection_);
        if (failure_ || Clock::now() >= *deadline) throw;
      } catch (...) {
        session_.reset();  // It would skip a batch.
        throw;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }

 private:
  std::unique_ptr<Session> open_session() const {
    StreamOptions resolved = rest_;
    const v1::GetStatusResponse daemon = status_of(connection_);
    resolved.training_devices = training_ids(daemon, rest_.training_devices);
    // Any user here could name a socket like that daemon's, and would get the ticket for its slots.
    if (rest_.transport == Transport::kAuto && !is_on_this_host(daemon))
      resolved.transport = Transport::kGrpc;
    return std::make_unique<Session>(start_call(connection_), resolved);
  }

  std::optional<Batch> take() {
    if (!session_) {
      session_ = open_session();
      if (session_->info.fingerprint != info_.fingerprint) {
        throw Error(Error::Kind::kData,
                    "the daemon has come back with other data, another recipe or another device: "
                    "start it as before, or open a new stream.");
      }
    }
    std::optional<Batch> batch = session_->next();
    if (!batch) return batch;
    rest_.start += rest_.world_size;
    if (rest_.count) --*rest_.count;
    return batch;
  }

  std::shared_ptr<const Connection> connection_;
  StreamOptions rest_;  // Of the batches that are yet to be given.
  std::unique_ptr<Session> session_;
  StreamInfo info_;
  std::exception_ptr failure_;
};

Stream::Stream(std::unique_ptr<Reader> reader) : reader_(std::move(reader)) {}
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;
const StreamInfo& Stream::info() const { return reader_->info(); }
std::optional<Batch> Stream::next() { return reader_->next(); }

Feed::Feed(const std::string& address, std::chrono::milliseconds timeout, const Access& access)
    // A longer wait, such as milliseconds::max(), would overflow the clock.
    : connection_(
          connect(address, std::min<decltype(timeout)>(timeout, std::chrono::years(10)), access)) {}

Stream Feed::stream(const StreamOptions& options) const {
  if (options.rank >= options.world_size) {
    throw Error(Error::Kind::kConfig,
                "rank is " + std::to_string(options.rank) + " but world_size is " +
                    std::to_string(options.world_size) + ": ranks go from 0 to world_size - 1.");
  }
  return Stream(std::make_unique<Stream::Reader>(connection_, options));
}

}  // namespace starfeed::client
