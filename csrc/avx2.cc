// The pass, for x86 processors with AVX2 and FMA.
#include "task.h"

#ifdef __x86_64__
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

namespace pacbayes::avx2 {
constexpr int kLanes = 8, kRegisters = 16;
#include "pass.h"
}  // namespace pacbayes::avx2

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
