// What the vendor's compiler knows without any header. Every source is given this one.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "npusim/builtins.h"
#include "npusim/launch.h"

// These pass through the preprocessor, and rewriting.py reads and removes them.
#define __global__ __global__
#define __vector__ __vector__
#define __cube__ __cube__
#define __mix__ __mix__
#define __simd_vf__ __simd_vf__
#define KERNEL_TASK_TYPE_DEFAULT(type) __task_type__(type)

// One address space serves for all memories.
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define __biasbuf__
#define __local_mem__

#define __aicore__
#define __simd_callee__
#define __no_simd_vf_fusion__
#define __host__
#define __host_aicore__
#define __kfc_workspace__
#define __schedmode__(mode)
#define __forceinline__ inline
#define __noinline__
#define __CCE__ 1
// The older name of the architecture: 220 for 2201, and 310 for 3510.
#if __NPU_ARCH__ == 2201
#define __CCE_AICORE__ 220
#elif __NPU_ARCH__ == 3510
#define __CCE_AICORE__ 310
#else
#define __CCE_AICORE__ 300
#endif

// The vendor compiles once for each kind of core. Without these, guarded code would vanish.
#if !defined(__DAV_CUBE__) && !defined(__DAV_C220_CUBE__)
#define __DAV_VEC__ 1
#if __NPU_ARCH__ == 2201
#define __DAV_C220_VEC__ 1
#endif
#endif

#define GM_ADDR uint8_t*
