// Queues and plain buffers. A kernel needs a slot's address and an event's id at once, so they are
// chosen here; decoding/queues.py turns each step into flags.
#pragma once

#include "npusim/api/flags.h"

namespace npusim {

// A flag that was set, and holds its id until something waits for it.
struct Raised {
  int event = 0;
  int id = -1;
};

struct Slot {
  Local tensor;
  bool in_use = false;
  bool waiting = false;
  Raised ready;
  Raised free;
  AscendC::TTagType tag = 0;
  Slot* behind = nullptr;  // In its queue.
};

// The slots of one InitBuffer. They last as long as the core, since tensors point to them.
struct Slots {
  Slot* slots;
  int64_t count;
  const void* pool;
  Slots* older;
};

struct Resources {
  uint64_t ids[EVENTS + 1];  // A bit for each id that is taken.
  Slots* newest;
  void* pipe;

  ~Resources() {
    while (Slots* each = newest) {
      newest = each->older;
      delete[] each->slots;
      delete each;
    }
  }

  int free_id(int event) const { return __builtin_ctzll(~ids[event] | 1ULL << 63U); }
  int take_id(int event) {
    const int id = free_id(event);
    ids[event] |= 1ULL << id;
    return id;
  }
  void release_id(int event, int id) { ids[event] &= ~(1ULL << (id & 63)); }
};

inline Resources& resources() { return per_core<Resources>(); }

inline void raise(const char* call, const Slot& slot, Raised& flag, int event, Site site) {
  flag = {event, resources().take_id(event)};
  tell(call, site, {slot.tensor.place, event, flag.id});
}

inline void lower(const char* call, const Slot& slot, Raised& flag, Site site) {
  if (flag.id >= 0) resources().release_id(flag.event, flag.id);
  flag = {};
  tell(call, site, {slot.tensor.place});
}

inline void release_events(const Slots& group, Site site) {
  for (Slot* slot = group.slots; slot < group.slots + group.count; ++slot) {
    if (slot->free.id >= 0) lower("FreeAllEvent", *slot, slot->free, site);
  }
}

inline Slot& slot_of(const Local& tensor, Site site) {
  if (tensor.slot == nullptr) {
    fail(site, "queue", "this tensor is not a slot of any queue",
         "pass a tensor that AllocTensor or DeQue gave");
  }
  return *tensor.slot;
}

inline AscendC::TTagType& tag_of(const Local& tensor, Site site) {
  return slot_of(tensor, site).tag;
}

// The pipe that fills a position from GM or from the one before it, and the pipe that empties it.
constexpr pipe_t filler_of(AscendC::TPosition position) {
  const Memory memory = memory_at(position);
  if (position == AscendC::TPosition::VECOUT) return PIPE_V;
  if (memory == Memory::L0C) return PIPE_M;
  if (memory == Memory::FB) return PIPE_FIX;
  return memory == Memory::UB || memory == Memory::L1 ? PIPE_MTE2 : PIPE_MTE1;
}

constexpr pipe_t emptier_of(AscendC::TPosition position) {
  const Memory memory = memory_at(position);
  if (position == AscendC::TPosition::VECIN) return PIPE_V;
  if (memory == Memory::UB) return PIPE_MTE3;
  if (memory == Memory::L0C || memory == Memory::FB) return PIPE_FIX;
  return memory == Memory::L1 ? PIPE_MTE1 : PIPE_M;
}

// Where the slots of a queue from `src` to `dst` lie.
constexpr AscendC::TPosition home_of(AscendC::TPosition src, AscendC::TPosition dst) {
  return dst == AscendC::TPosition::GM || src == AscendC::TPosition::CO1 ? src : dst;
}

constexpr int event_of(AscendC::TPosition src, AscendC::TPosition dst) {
  const AscendC::TPosition home = home_of(src, dst);
  const bool through_ub = src == AscendC::TPosition::VECIN && dst == AscendC::TPosition::VECOUT;
  return event_between(through_ub ? PIPE_MTE2 : filler_of(home), emptier_of(home));
}

// What queues and plain buffers share. Pools give them their slots.
class Storage {
 public:
  explicit Storage(AscendC::TPosition position) : position_(position) {}

  void InitStartBufHandle(uint8_t* /*handle*/, uint8_t count, uint32_t /*bytes*/) {
    Resources& core = resources();
    group_ = core.newest = new Slots{new Slot[count], count, nullptr, core.newest};
    next_ = 0;
    first_ = nullptr;
  }

  void InitBufHandle(const void* pool, uint32_t index, uint8_t* /*handle*/, int64_t address,
                     int64_t bytes, Site site = {}) {
    if (index >= group(site).count) fail(site, "queue", "the queue has fewer slots than this");
    const int number = numbered_ ? static_cast<int>(index) : -1;
    const int64_t place = place_of(site, memory_at(position_), address, bytes, number);
    group_->pool = pool;
    group_->slots[index].tensor = {place, address, bytes, position_, group_->slots + index};
    tell("InitBuffer", site, {place, group_->count});
  }

  Memory memory() const { return memory_at(position_); }
  // Whether the vector cores of an AI Core each have slots of their own in the cube's L1.
  bool is_per_vector_core() const { return position_ == AscendC::TPosition::TSCM && !is_common_; }

 protected:
  Slots& group(Site site) const {
    if (group_ == nullptr || group_->count == 0) {
      fail(site, "queue", "this queue or buffer has no memory", "pass it to InitBuffer first");
    }
    return *group_;
  }

  AscendC::TPosition position_;
  bool numbered_ = false;
  bool is_common_ = false;
  Slots* group_ = nullptr;
  int64_t next_ = 0;
  Slot* first_ = nullptr;
};

class Queue : public Storage {
 public:
  Queue(AscendC::TPosition src, AscendC::TPosition dst, int depth)
      : Storage(home_of(src, dst)), event_(event_of(src, dst)), depth_(depth) {
    numbered_ = true;
  }

  template <class T>
  AscendC::LocalTensor<T> AllocTensor(Site site = {}) {
    return AscendC::LocalTensor<T>(allocate(site));
  }
  template <class T>
  void AllocTensor(AscendC::LocalTensor<T>& tensor, Site site = {}) {
    tensor = AllocTensor<T>(site);
  }

  template <class T>
  bool EnQue(const AscendC::LocalTensor<T>& tensor, Site site = {}) {
    return push(slot_of(tensor.local(), site), event_, site);
  }
  template <AscendC::TPosition src, AscendC::TPosition dst, class T>
  bool EnQue(const AscendC::LocalTensor<T>& tensor, Site site = {}) {
    return push(slot_of(tensor.local(), site), event_of(src, dst), site);
  }

  template <class T>
  AscendC::LocalTensor<T> DeQue(Site site = {}) {
    return AscendC::LocalTensor<T>(pop(site));
  }
  template <class T>
  void DeQue(AscendC::LocalTensor<T>& tensor, Site site = {}) {
    tensor = DeQue<T>(site);
  }
  template <AscendC::TPosition, AscendC::TPosition, class T>
  AscendC::LocalTensor<T> DeQue(Site site = {}) {
    return DeQue<T>(site);
  }

  template <class T>
  void FreeTensor(const AscendC::LocalTensor<T>& tensor, Site site = {}) {
    release(slot_of(tensor.local(), site), site);
  }

  void FreeAllEvent(Site site = {}) { release_events(group(site), site); }

  int32_t GetTensorCountInQue() const {
    int32_t count = 0;
    for (const Slot* slot = first_; slot != nullptr; slot = slot->behind) ++count;
    return count;
  }
  bool HasTensorInQue() const { return first_ != nullptr; }
  bool VacantInQue() const { return depth_ == 0 || GetTensorCountInQue() < depth_; }
  bool HasIdleBuffer(Site site = {}) const { return idle(site) != nullptr; }

 private:
  Slot* idle(Site site) const {
    const Slots& own = group(site);
    for (int64_t step = 0; step < own.count; ++step) {
      Slot* slot = own.slots + (next_ + step) % own.count;
      if (!slot->in_use) return slot;
    }
    return nullptr;
  }

  [[noreturn]] void misuse(Site site, const char* message, const char* fix) const {
    fail(site, "queue", message, fix, group(site).slots->tensor.place);
  }

  Local allocate(Site site) {
    Slot* slot = idle(site);
    if (slot == nullptr) {
      misuse(site, "no free slot: all slots of queue {} are in use, so AllocTensor spins for ever",
             "free each slot after its last use, or give the queue more buffers");
    }
    next_ = slot - group_->slots + 1;
    slot->in_use = true;
    lower("AllocTensor", *slot, slot->free, site);
    return slot->tensor;
  }

  bool push(Slot& slot, int event, Site site) {
    if (slot.waiting) misuse(site, "this slot is still in queue {}", "DeQue it first");
    if (!VacantInQue()) {
      misuse(site, "queue {} is full: it already holds as many tensors as its depth",
             "DeQue first, or raise the depth, which follows the position in the queue's type");
    }
    Slot** end = &first_;
    while (*end != nullptr) end = &(*end)->behind;
    *end = &slot;
    slot.behind = nullptr;
    slot.waiting = true;
    raise("EnQue", slot, slot.ready, event, site);
    return true;
  }

  Local pop(Site site) {
    if (first_ == nullptr) {
      misuse(site, "nothing to dequeue: queue {} is empty", "EnQue a slot first");
    }
    Slot& slot = *first_;
    first_ = slot.behind;
    slot.waiting = false;
    lower("DeQue", slot, slot.ready, site);
    return slot.tensor;
  }

  void release(Slot& slot, Site site) const {
    if (!slot.in_use) {
      fail(site, "queue", "this slot of {} is free already", "free it once for each AllocTensor",
           slot.tensor.place);
    }
    slot.in_use = false;
    raise("FreeTensor", slot, slot.free, event_ % 8 * 8 + event_ / 8, site);
  }

  int event_;
  int depth_;
};

}  // namespace npusim

namespace AscendC {

using TBufHandle = uint8_t*;

// These only let the vendor's compiler do some of a queue's work in advance.
struct TQueConfig {
  bool nd2nz = false;
  bool nz2nd = false;
  bool scmBlockGroup = false;
  uint32_t bufferLen = 0;
  uint32_t bufferNumber = 0;
  uint32_t consumerSize = 0;
  TPosition consumer[8] = {};
  bool enableStaticEvtId = false;
  bool enableLoopQueue = false;
};

template <TPosition src, TPosition dst, int32_t depth, auto mask = 0>
struct TQueBind : npusim::Queue {
  TQueBind() : Queue(src, dst, depth) {
    if constexpr (std::is_integral_v<decltype(mask)>) {
      is_common_ = (mask & 4) != 0;
    } else {
      is_common_ = mask->scmBlockGroup;
    }
  }
};

template <TPosition src, int32_t depth = 1, auto mask = 0>
using TSCM = TQueBind<src, TPosition::TSCM, depth, mask>;

template <TPosition position, int32_t depth, auto mask = 0>
struct TQue : TQueBind<position == TPosition::VECOUT ? position : TPosition::GM,
                       position == TPosition::VECOUT ? TPosition::GM : position, depth, mask> {};

template <TPosition position = TPosition::LCM>
struct TBuf : npusim::Storage {
  TBuf() : Storage(position) {}

  template <class T>
  LocalTensor<T> Get(npusim::Site site = {}) const {
    return LocalTensor<T>(group(site).slots->tensor);
  }
  template <class T>
  LocalTensor<T> Get(int64_t size, npusim::Site site = {}) const {
    return GetWithOffset<T>(size, 0, site);
  }
  template <class T>
  LocalTensor<T> GetWithOffset(uint32_t size, uint32_t offset_bytes, npusim::Site site = {}) const {
    npusim::Local part = group(site).slots->tensor;
    part.address += offset_bytes;
    part.bytes = npusim::bytes_of<T>(size);
    return LocalTensor<T>(part);
  }

  // A TBuf is a queue underneath, and sources use it as one too. That sets no flags.
  template <class T>
  LocalTensor<T> AllocTensor(npusim::Site site = {}) const {
    return Get<T>(site);
  }
  template <class T>
  LocalTensor<T> DeQue(npusim::Site site = {}) const {
    return Get<T>(site);
  }
  template <class T>
  void EnQue(const LocalTensor<T>& /*tensor*/) const {}
  template <class T>
  void FreeTensor(const LocalTensor<T>& /*tensor*/) const {}
};

}  // namespace AscendC
