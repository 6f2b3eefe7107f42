// Synchronisation between cores, and the scalar unit's cache of GM.
#pragma once

#include "npusim/api/flags.h"

namespace AscendC {

struct SyncAllConfig {
  pipe_t triggerPipe;
  pipe_t waitPipe;
};
inline constexpr SyncAllConfig DEFAULT_SYNC_ALL_CONFIG = {PIPE_ALL, PIPE_ALL};

template <bool isAIVOnly = true, const SyncAllConfig& config = DEFAULT_SYNC_ALL_CONFIG>
void SyncAll(npusim::Site site = {}) {
  npusim::inquire("SyncAll", site, {isAIVOnly, config.triggerPipe});
}

template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<int32_t>& workspace, const LocalTensor<int32_t>& /*local*/,
             int32_t usedCores = 0, npusim::Site site = {}) {
  npusim::inquire("SyncAll through GM", site, {workspace.address(), usedCores});
}

template <uint8_t mode, pipe_t pipe>
void CrossCoreSetFlag(int64_t id, npusim::Site site = {}) {
  npusim::tell("CrossCoreSetFlag", site, {mode, pipe, id});
}

template <uint8_t mode = 0, pipe_t pipe = PIPE_S>
void CrossCoreWaitFlag(int64_t id, npusim::Site site = {}) {
  npusim::inquire("CrossCoreWaitFlag", site, {id});
}

template <bool isAIVOnly = true>
void IBSet(const GlobalTensor<int32_t>& workspace, const LocalTensor<int32_t>& /*local*/,
           int32_t block, int32_t id, npusim::Site site = {}) {
  npusim::tell("IBSet", site, {workspace.address(), block, id});
}

template <bool isAIVOnly = true>
void IBWait(const GlobalTensor<int32_t>& workspace, const LocalTensor<int32_t>& /*local*/,
            int32_t block, int32_t id, npusim::Site site = {}) {
  npusim::inquire("IBWait", site, {workspace.address(), block, id});
}

inline void InitDetermineComputeWorkspace(const GlobalTensor<int32_t>& workspace,
                                          const LocalTensor<int32_t>& /*local*/,
                                          npusim::Site site = {}) {
  npusim::inquire("SyncAll through GM", site, {workspace.address(), 0});
}

inline void WaitPreBlock(const GlobalTensor<int32_t>& workspace,
                         const LocalTensor<int32_t>& /*local*/, npusim::Site site = {}) {
  npusim::inquire("WaitPreBlock", site, {workspace.address()});
}

inline void NotifyNextBlock(const GlobalTensor<int32_t>& workspace,
                            const LocalTensor<int32_t>& /*local*/, npusim::Site site = {}) {
  npusim::tell("NotifyNextBlock", site, {workspace.address()});
}

enum class PipeMode : uint8_t { SCALAR_MODE, MTE3_MODE, MAX };

template <PipeMode>
class GroupBarrier {
 public:
  GroupBarrier(const uint8_t* workspace, uint32_t arriving, uint32_t waiting)
      : address_(npusim::address(npusim::Memory::GM, workspace)),
        arriving_(arriving),
        waiting_(waiting) {}

  void Arrive(uint32_t index, npusim::Site site = {}) const {
    npusim::tell("GroupBarrier::Arrive", site, {address_, index, arriving_});
  }
  void Wait(uint32_t /*index*/, npusim::Site site = {}) const {
    npusim::inquire("GroupBarrier::Wait", site, {address_, arriving_});
  }
  uint64_t GetWorkspaceLen() const { return max(arriving_, waiting_) * 512; }

 private:
  int64_t address_;
  int64_t arriving_;
  int64_t waiting_;
};

// These let the kernels of a super kernel overlap. Launches here run one after another.
template <pipe_t = PIPE_MTE3, pipe_t = PIPE_FIX, bool = false>
void SetNextTaskStart() {}
template <bool = false>
void WaitPreTaskEnd() {}

enum class CacheLine : uint8_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : uint8_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
enum class MemDsbT : uint8_t { ALL, DDR, UB, SEQ };

template <class T, CacheLine lines, DcciDst = DcciDst::CACHELINE_OUT>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& tensor, npusim::Site site = {}) {
  npusim::inquire("DataCacheCleanAndInvalid", site,
                  {tensor.address(), lines == CacheLine::ENTIRE_DATA_CACHE});
}

// The scalar unit's accesses to UB are not cached, nor reordered; and fetching has no cost here.
template <class T, CacheLine, DcciDst>
void DataCacheCleanAndInvalid(const LocalTensor<T>& /*tensor*/) {}
template <MemDsbT>
void DataSyncBarrier(npusim::Site site = {}) {
  npusim::tell("DataSyncBarrier", site);
}

// Not in the manual. Assumed to stop only the compiler from moving accesses.
inline void Barrier() {}
template <class T>
void DataCachePreload(const GlobalTensor<uint64_t>& /*tensor*/, T /*offset*/) {}
inline void ICachePreLoad(int64_t /*length*/) {}
inline int64_t GetICachePreloadStatus() { return 0; }

template <class T>
T ReadGmByPassDCache(const T* pointer, npusim::Site site = {}) {
  const int64_t address = npusim::address(npusim::Memory::GM, pointer);
  npusim::inquire("ReadGmByPassDCache", site, {address, sizeof(T)});
  return *pointer;
}

template <class T>
void WriteGmByPassDCache(T* pointer, npusim::Given<T> value, npusim::Site site = {}) {
  const int64_t address = npusim::address(npusim::Memory::GM, pointer);
  npusim::inquire("WriteGmByPassDCache", site, {address, sizeof(T)});
  *pointer = value;
}

// Each gives the old value. No other core runs between the simulator's answer and the store.
#define NPUSIM_SCALAR_ATOMIC(Name, result, ...)                                 \
  template <class T>                                                            \
  T Name(T* pointer, __VA_ARGS__, npusim::Site site = {}) {                     \
    npusim::only_on(#Name, site);                                               \
    npusim::inquire("scalar atomic", site,                                      \
                    {npusim::address(npusim::Memory::GM, pointer), sizeof(T)}); \
    const T old = *pointer;                                                     \
    *pointer = (result);                                                        \
    return old;                                                                 \
  }
NPUSIM_SCALAR_ATOMIC(AtomicAdd, old + value, npusim::Given<T> value)
NPUSIM_SCALAR_ATOMIC(AtomicMax, max(old, value), npusim::Given<T> value)
NPUSIM_SCALAR_ATOMIC(AtomicMin, min(old, value), npusim::Given<T> value)
NPUSIM_SCALAR_ATOMIC(AtomicExch, value, npusim::Given<T> value)
NPUSIM_SCALAR_ATOMIC(AtomicCas, old == expected ? value : old, npusim::Given<T> expected,
                     npusim::Given<T> value)
#undef NPUSIM_SCALAR_ATOMIC

}  // namespace AscendC

// The compiler's own name for DataCacheCleanAndInvalid.
template <class Lines, class Target = int>
void dcci(const volatile void* pointer, Lines lines, Target /*target*/ = {},
          npusim::Site site = {}) {
  npusim::inquire("DataCacheCleanAndInvalid", site,
                  {npusim::address(npusim::Memory::GM, pointer), static_cast<int64_t>(lines)});
}
