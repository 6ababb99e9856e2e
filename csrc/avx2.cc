// The vector code, for x86 processors with AVX2 and FMA.
#include "task.h"

#ifdef __x86_64__
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

namespace pacbayes::avx2 {
constexpr int kLanes = 8, kRegisters = 16;
#include "vector_code.h"
}  // namespace pacbayes::avx2

const pacbayes::InstructionSet pacbayes::kAvx2 = {avx2::run_pass, avx2::step_factors};

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
