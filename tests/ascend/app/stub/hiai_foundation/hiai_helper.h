// The part of HiAI Foundation's helpers that the app uses.
#pragma once

#include <stddef.h>

enum [[nodiscard]] HiAI_Compatibility{HIAI_COMPATIBILITY_COMPATIBLE, HIAI_COMPATIBILITY_INCOMPATIBLE};

extern "C" HiAI_Compatibility HMS_HiAICompatibility_CheckFromBuffer(const void*, size_t);
