// The random key and the self-signed certificate that a daemon makes where `tls` names none.
#pragma once

#include "server/network/access.h"

namespace starfeed {

// In memory alone. Throws RunError.
TlsMaterial temporary_certificate();

// From tls_folder(), where the first of any number of daemons makes it. Throws ConfigError.
TlsMaterial lasting_certificate();

}  // namespace starfeed
