// What deals out a core's memory: TPipe, buffer pools and LocalMemAllocator.
#pragma once

#include "npusim/api/queues.h"
#include "npusim/api/standard.h"

namespace npusim {

// A stretch of one memory that is filled from its start.
struct Region {
  int64_t start = 0;
  int64_t top = 0;
  int64_t end = INT64_MAX;

  int64_t take(int64_t bytes, Site site) {
    top += bytes;
    if (top > end) {
      warn(site, "overflow", "this passes the end of its buffer pool, and may overlap what follows",
           "give the pool more bytes");
    }
    return top - bytes;
  }
};

inline bool give_slots(const void* pool, Region& region, Storage& storage, int64_t count,
                       uint32_t bytes, Site site) {
  if (count < 0 || count > UINT8_MAX) fail(site, "range", "a queue has at most 255 slots");
  const int64_t each = whole_blocks(bytes);
  const int64_t parts = storage.is_per_vector_core() ? core().sub_blocks : 1;
  const int64_t start =
      region.take(parts * count * each, site) + core().sub_block % parts * count * each;
  storage.InitStartBufHandle(nullptr, count, bytes);
  for (int64_t at = 0; at < count; ++at) {
    storage.InitBufHandle(pool, at, nullptr, start + at * each, each, site);
  }
  return true;
}

template <class Pool>
bool give_region(Pool& pool, int64_t start, uint32_t bytes) {
  pool.npusim_region = {start, start, start + whole_blocks(bytes)};
  return true;
}

// Lowers the flags of a pool's queues, or with no pool of all.
inline void release_pool(const void* pool, Site site) {
  const auto from_oldest = [&](const auto& self, const Slots* group) -> void {
    if (group == nullptr) return;
    self(self, group->older);
    if (pool == nullptr || group->pool == pool) release_events(*group, site);
  };
  from_oldest(from_oldest, resources().newest);
}

}  // namespace npusim

#define EXTERN_IMPL_BUFPOOL(Pool, position, ids)                                   \
 public:                                                                           \
  static constexpr npusim::Memory NPUSIM_MEMORY = npusim::memory_at(position);     \
  npusim::Region npusim_region;                                                    \
  uint8_t npusim_buffers = 0;                                                      \
  void Init() { npusim_region.top = npusim_region.start, npusim_buffers = 0; }     \
  void Reset(npusim::Site site = {}) {                                             \
    npusim::release_pool(this, site);                                              \
    npusim::barrier(PIPE_ALL, site);                                               \
    Init();                                                                        \
  }                                                                                \
  AscendC::TBufHandle GetBufHandle(uint8_t /*offset*/) { return &npusim_buffers; } \
  uint32_t GetCurAddr() const { return npusim_region.top; }                        \
  void SetCurAddr(uint32_t address) { npusim_region.top = address; }               \
  uint8_t GetCurBufSize() const { return npusim_buffers; }                         \
  void SetCurBufSize(uint8_t count) { npusim_buffers = count; }

namespace AscendC {

template <TPosition position, uint32_t ids = 4>
class TBufPool {
  EXTERN_IMPL_BUFPOOL(TBufPool, position, ids)

  bool InitBuffer(npusim::Storage& queue, int64_t count, uint32_t bytes, npusim::Site site = {}) {
    return npusim::give_slots(this, npusim_region, queue, count, bytes, site);
  }
  template <TPosition other>
  bool InitBuffer(TBuf<other>& buffer, uint32_t bytes, npusim::Site site = {}) {
    return npusim::give_slots(this, npusim_region, buffer, 1, bytes, site);
  }
  template <class Pool>
  bool InitBufPool(Pool& pool, uint32_t bytes, npusim::Site site = {}) {
    return npusim::give_region(pool, npusim_region.take(npusim::whole_blocks(bytes), site), bytes);
  }
  template <class Pool, class Shared>
  bool InitBufPool(Pool& pool, uint32_t bytes, Shared& shared) {
    return npusim::give_region(pool, shared.npusim_region.start, bytes);
  }
};

class TPipe {
 public:
  TPipe(npusim::Site site = {}) : site_(site) { Init(); }
  ~TPipe() {
    if (npusim::resources().pipe == this) Destroy(site_);
  }

  void Init() {
    for (npusim::Region& region : regions_) region = {};
    npusim::resources().pipe = this;
  }
  void Reset(npusim::Site site = {}) {
    Destroy(site);
    Init();
  }
  void Destroy(npusim::Site site = {}) {
    DestroyWithoutPipeAll(site);
    npusim::barrier(PIPE_ALL, site);
  }
  void DestroyWithoutPipeAll(npusim::Site site = {}) {
    npusim::release_pool(nullptr, site);
    npusim::tell("Reset", site);
    npusim::Resources& core = npusim::resources();
    memset(core.ids, 0, sizeof core.ids);
    core.pipe = nullptr;
  }

  bool InitBuffer(npusim::Storage& queue, int64_t count, uint32_t bytes, npusim::Site site = {}) {
    return npusim::give_slots(this, region(queue.memory()), queue, count, bytes, site);
  }
  template <TPosition position>
  bool InitBuffer(TBuf<position>& buffer, uint32_t bytes, npusim::Site site = {}) {
    return npusim::give_slots(this, region(buffer.memory()), buffer, 1, bytes, site);
  }
  // Each slot as its address and its bytes.
  template <class Address, class Bytes, class... More>
  bool InitBuffer(npusim::Located<npusim::Queue> queue, const Std::tuple<Address, Bytes>& first,
                  const More&... more) {
    uint32_t index = 0;
    const auto place = [&](const auto& slot) {
      queue.it.InitBufHandle(this, index++, nullptr, Std::get<0>(slot), Std::get<1>(slot),
                             queue.site);
    };
    queue.it.InitStartBufHandle(nullptr, 1 + sizeof...(more), 0);
    (place(first), ..., place(more));
    return true;
  }

  template <class Pool>
  bool InitBufPool(Pool& pool, uint32_t bytes, npusim::Site site = {}) {
    const int64_t start = region(Pool::NPUSIM_MEMORY).take(npusim::whole_blocks(bytes), site);
    return npusim::give_region(pool, start, bytes);
  }
  template <class Pool, class Shared>
  bool InitBufPool(Pool& pool, uint32_t bytes, Shared& shared) {
    return npusim::give_region(pool, shared.npusim_region.start, bytes);
  }

  template <HardEvent event>
  TEventID AllocEventID() {
    return npusim::resources().take_id(static_cast<int>(event));
  }
  template <HardEvent event>
  void ReleaseEventID(TEventID id) {
    npusim::resources().release_id(static_cast<int>(event), id);
  }
  template <HardEvent event>
  TEventID FetchEventID() const {
    return FetchEventID(event);
  }
  TEventID FetchEventID(HardEvent event) const {
    return static_cast<TEventID>(npusim::resources().free_id(static_cast<int>(event)));
  }

  // This is npusim's own.
  npusim::Region& region(npusim::Memory memory) { return regions_[static_cast<int>(memory)]; }

 private:
  npusim::Site site_;
  npusim::Region regions_[npusim::MEMORIES];
};

template <Hardware hardware = Hardware::UB>
class LocalMemAllocator {
  static constexpr TPosition HOMES[static_cast<int>(Hardware::MAX)] = {
      TPosition::GM, TPosition::VECCALC, TPosition::A1, TPosition::A2,
      TPosition::B2, TPosition::CO1,     TPosition::C2, TPosition::C2PIPE2GM,
  };
  static constexpr TPosition HOME = HOMES[static_cast<int>(hardware)];

 public:
  template <TPosition position, class T>
  LocalTensor<T> Alloc(uint32_t size, npusim::Site site = {}) {
    const int64_t bytes = npusim::whole_blocks(npusim::bytes_of<T>(size));
    const int64_t place = npusim::place_of(site, npusim::memory_at(position), top_, bytes);
    npusim::tell("InitBuffer", site, {place, 1});
    top_ += bytes;
    return LocalTensor<T>({place, top_ - bytes, npusim::bytes_of<T>(size), position});
  }
  template <TPosition position, class T, uint32_t size>
  LocalTensor<T> Alloc(npusim::Site site = {}) {
    return Alloc<position, T>(size, site);
  }
  template <class T>
  LocalTensor<T> Alloc(uint32_t size, npusim::Site site = {}) {
    return Alloc<HOME, T>(size, site);
  }
  template <class T, uint32_t size>
  LocalTensor<T> Alloc(npusim::Site site = {}) {
    return Alloc<HOME, T>(size, site);
  }

  uint32_t GetCurAddr() const { return top_; }

 private:
  int64_t top_ = 0;
};

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() {
  return static_cast<AscendC::TPipe*>(npusim::resources().pipe);
}

namespace AscendC {

using ::GetTPipePtr;

// Mutexes have the ids that follow those of the events.
inline MutexID AllocMutexID(npusim::Site site = {}) {
  npusim::only_on("Mutex", site);
  return npusim::resources().take_id(npusim::EVENTS);
}

inline void ReleaseMutexID(MutexID id) { npusim::resources().release_id(npusim::EVENTS, id); }

// All of a memory that the TPipe has not dealt out.
template <class T, TPosition position>
bool PopStackBuffer(LocalTensor<T>& tensor, npusim::Site site = {}) {
  constexpr npusim::Memory MEMORY = npusim::memory_at(position);
  const int64_t top = GetTPipePtr() == nullptr ? 0 : GetTPipePtr()->region(MEMORY).top;
  const int64_t bytes = npusim::inquire("usable_bytes", site, {static_cast<int64_t>(MEMORY)}) - top;
  if (bytes <= 0) return false;
  tensor = LocalTensor<T>({npusim::place_of(site, MEMORY, top, bytes), top, bytes, position});
  return true;
}

}  // namespace AscendC
