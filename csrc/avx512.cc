// The pass, for x86 processors with AVX-512.
#include "task.h"

#ifdef __x86_64__
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,avx512vl,avx2,fma"))), \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,avx512vl,avx2,fma")
#endif

namespace pacbayes::avx512 {
constexpr int kLanes = 16, kRegisters = 32;
#include "pass.h"
}  // namespace pacbayes::avx512

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
