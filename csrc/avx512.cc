// The vector code, for x86 processors with AVX-512.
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
#include "vector_code.h"
}  // namespace pacbayes::avx512

const pacbayes::InstructionSet pacbayes::kAvx512 = {avx512::run_pass, avx512::step_factors};

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
