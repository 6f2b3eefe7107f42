// The older way to run a kernel without a card. Here it runs on the simulator like any other.
#pragma once

#include <stddef.h>

#include "kernel_operator.h"
#include "npusim/host.h"

enum class KernelMode : uint8_t { MIX_MODE, AIC_MODE, AIV_MODE };

namespace AscendC {

using ::KernelMode;

inline void* GmAlloc(size_t bytes, npusim::Site site = {}) {
  return npusim::allocate(bytes, true, site);
}
inline void GmFree(void* pointer, npusim::Site site = {}) { npusim::release(pointer, site); }
// A kernel runs on the kind of core that it declares, or that its calls need.
inline void SetKernelMode(KernelMode /*mode*/) {}

}  // namespace AscendC

#define ICPU_RUN_KF(kernel, blocks, ...) kernel<<<blocks>>>(__VA_ARGS__)
