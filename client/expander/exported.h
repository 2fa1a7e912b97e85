// Marks a function that the Python client calls through ctypes.
#pragma once

#ifdef _WIN32
#define STARFEED_EXPORTED __declspec(dllexport)
#else
#define STARFEED_EXPORTED __attribute__((visibility("default")))
#endif
