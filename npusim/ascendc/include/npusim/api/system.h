// Which core this is, and what else the system tells a kernel.
#pragma once

#include "npusim/api/records.h"

namespace npusim {

// The system's part of a workspace comes first, and is as long as GetLibApiWorkSpaceSize says.
// A project's kernel is given what follows it. The library here keeps nothing in that part.
#ifdef NPUSIM_USER_WORKSPACE
constexpr uint32_t SYSTEM_BYTES_AHEAD = 0;
#else
constexpr uint32_t SYSTEM_BYTES_AHEAD = 16U << 20U;
#endif

struct Workspace {
  uint8_t* system = pointer(Memory::GM, 0);  // Kernels return at once if it is null.
};

// A built-in variable, which each core reads as its own.
template <int64_t (*read)()>
struct Variable {
  operator int64_t() const { return read(); }
};

inline int64_t core_type() { return core().kind == Kind::CUBE ? 1 : 2; }

}  // namespace npusim

inline int64_t get_block_idx() { return npusim::core().index / npusim::core().sub_blocks; }
inline int64_t get_block_num() { return npusim::core().count / npusim::core().sub_blocks; }
inline constexpr npusim::Variable<get_block_idx> block_idx;
inline constexpr npusim::Variable<get_block_num> block_num;
inline constexpr npusim::Variable<npusim::core_type> g_coreType;

// One build serves both kinds of core, so these are tested as the kernel runs.
#define ASCEND_IS_AIC (npusim::core().kind != npusim::Kind::VECTOR)
#define ASCEND_IS_AIV (npusim::core().kind != npusim::Kind::CUBE)
#define ASCEND_IS_NOT_AIC (!ASCEND_IS_AIC)
#define ASCEND_IS_NOT_AIV (!ASCEND_IS_AIV)

inline uint8_t* GetSysWorkSpacePtr() { return npusim::per_core<npusim::Workspace>().system; }

namespace AscendC {

using ::GetSysWorkSpacePtr;

constexpr int32_t MIX = 0;
constexpr int32_t AIC = 1;
constexpr int32_t AIV = 2;

// Assumed: the sizes in the chip files, less what the system keeps on all but the 910B.
constexpr uint32_t TOTAL_UB_SIZE = (__NPU_ARCH__ == 2201   ? 192
                                    : __NPU_ARCH__ == 3510 ? 248
                                                           : 118) *
                                   1024;

inline int64_t GetBlockIdx() { return npusim::core().index; }
inline int64_t GetBlockNum() { return get_block_num(); }
inline int64_t GetSubBlockIdx() { return npusim::core().sub_block; }
inline int64_t GetSubBlockNum() { return npusim::core().sub_blocks; }
inline int64_t GetTaskRatio() { return npusim::core().sub_blocks; }
inline int64_t GetTaskRation() { return GetTaskRatio(); }
constexpr int16_t GetDataBlockSizeInBytes() { return npusim::BLOCK_BYTES; }
constexpr uint32_t GetVecLen() { return 256; }

constexpr uint32_t GetUBSizeInBytes() {
  return 248 * 1024;
}  // The manual gives it to the 950 alone.

inline uint32_t GetRuntimeUBSize(npusim::Site site = {}) {
  return npusim::inquire("usable_bytes", site, {static_cast<int64_t>(npusim::Memory::UB)});
}

inline int64_t GetSystemCycle(npusim::Site site = {}) {
  npusim::warn(site, "unsupported",
               "GetSystemCycle gives 0, since time is worked out after the kernel has run",
               "read the times from the trace");
  return 0;
}

enum class EngineType : uint8_t { AIC = 1, AIV = 2 };

template <EngineType engine, auto function, class... Arguments>
void Async(Arguments... arguments) {
  if (engine == EngineType::AIC ? ASCEND_IS_AIC : ASCEND_IS_AIV) function(arguments...);
}

inline void InitSocState(npusim::Site site = {}) { npusim::tell("InitSocState", site); }

inline void SetSysWorkspace(uint8_t* workspace) {
  npusim::per_core<npusim::Workspace>().system = workspace;
}

inline uint8_t* GetUserWorkspace(uint8_t* workspace) {
  return workspace + npusim::SYSTEM_BYTES_AHEAD;
}

}  // namespace AscendC
