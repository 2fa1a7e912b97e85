// Debian's static OpenCV refers to LAPACK and OpenGL in code that Starfeed never runs. Linking them
// would load a dozen libraries into every daemon, and OpenBLAS starts a thread per core.
#include <cstdlib>

#define STARFEED_ABSENT(name) \
  extern "C" [[gnu::visibility("hidden")]] void name() { std::abort(); }
#define STARFEED_ABSENT_LAPACK(name) STARFEED_ABSENT(s##name##_) STARFEED_ABSENT(d##name##_)

// NOLINTBEGIN(readability-identifier-naming)
STARFEED_ABSENT(cblas_cgemm)
STARFEED_ABSENT(cblas_dgemm)
STARFEED_ABSENT(cblas_sgemm)
STARFEED_ABSENT(cblas_zgemm)
STARFEED_ABSENT(glXGetProcAddressARB)
STARFEED_ABSENT_LAPACK(gels)
STARFEED_ABSENT_LAPACK(geqrf)
STARFEED_ABSENT_LAPACK(gesdd)
STARFEED_ABSENT_LAPACK(gesv)
STARFEED_ABSENT_LAPACK(getrf)
STARFEED_ABSENT_LAPACK(posv)
STARFEED_ABSENT_LAPACK(potrf)
// NOLINTEND(readability-identifier-naming)

// It also reads a flag that glibc has had only since 2.32, and the wheel is built for an older one.
#if !__has_include(<sys/single_threaded.h>)
extern "C" {
[[gnu::visibility("hidden")]] char __libc_single_threaded = 0;
}
#endif
