// The vector code, for any processor. Its vectors become SSE2 on x86, and NEON on ARM.
#include "task.h"

namespace pacbayes::portable {
#ifdef __aarch64__
constexpr int kLanes = 4, kRegisters = 32;
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif
#include "vector_code.h"
}  // namespace pacbayes::portable

const pacbayes::InstructionSet pacbayes::kPortable = {portable::run_pass, portable::step_factors};
