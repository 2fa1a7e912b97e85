#pragma once

namespace starfeed {

// Call before any use of gRPC. Its log goes to ours, at the debug level.
void prepare_grpc();

}  // namespace starfeed
