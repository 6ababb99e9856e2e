// The pass, for any processor. Its vectors become SSE2 on x86, and NEON on ARM.
#include "task.h"

namespace pacbayes::portable {
#ifdef __aarch64__
constexpr int kLanes = 4, kRegisters = 32;
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif
#include "pass.h"
}  // namespace pacbayes::portable
