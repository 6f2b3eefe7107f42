// Flags and barriers between the pipes of one core.
#pragma once

#include "npusim/api/tensors.h"

namespace npusim {

constexpr int EVENTS = 64;
constexpr uint8_t event_between(pipe_t src, pipe_t dst) { return src * 8 + dst; }

// Work that the scalar unit has waited for must be in memory before a raw pointer reads it.
inline void settle_for_pointers() {
  if (per_core<RawPointers>().given) settle();
}

inline void set_event(int event, int64_t id, Site site) { tell("SetFlag", site, {event, id}); }

inline void wait_event(int event, int64_t id, Site site) {
  tell("WaitFlag", site, {event, id});
  if (event % 8 == PIPE_S) settle_for_pointers();
}

inline void barrier(pipe_t pipe, Site site) {
  tell("PipeBarrier", site, {pipe});
  if (pipe == PIPE_ALL) settle_for_pointers();
}

}  // namespace npusim

namespace AscendC {

#define NPUSIM_EVENT(src, dst) src##_##dst = npusim::event_between(PIPE_##src, PIPE_##dst)
#define NPUSIM_EVENTS(src, a, b, c, d, e, f)                                              \
  NPUSIM_EVENT(src, a), NPUSIM_EVENT(src, b), NPUSIM_EVENT(src, c), NPUSIM_EVENT(src, d), \
      NPUSIM_EVENT(src, e), NPUSIM_EVENT(src, f)

enum class HardEvent : uint8_t {
  NPUSIM_EVENTS(S, MTE2, MTE1, M, FIX, V, MTE3),
  NPUSIM_EVENTS(MTE2, S, MTE1, M, FIX, V, MTE3),
  NPUSIM_EVENTS(MTE1, S, MTE2, M, FIX, V, MTE3),
  NPUSIM_EVENTS(M, S, MTE2, MTE1, FIX, V, MTE3),
  NPUSIM_EVENTS(FIX, S, MTE2, MTE1, M, V, MTE3),
  NPUSIM_EVENTS(V, S, MTE2, MTE1, M, FIX, MTE3),
  NPUSIM_EVENTS(MTE3, S, MTE2, MTE1, M, FIX, V),
  NPUSIM_EVENT(V, V),
  MAX = npusim::EVENTS,
};

#undef NPUSIM_EVENTS
#undef NPUSIM_EVENT

using TEventID = int8_t;

template <HardEvent event>
void SetFlag(int32_t id, npusim::Site site = {}) {
  npusim::set_event(static_cast<int>(event), id, site);
}

template <HardEvent event>
void WaitFlag(int32_t id, npusim::Site site = {}) {
  npusim::wait_event(static_cast<int>(event), id, site);
}

template <pipe_t pipe>
void PipeBarrier(npusim::Site site = {}) {
  npusim::barrier(pipe, site);
}

using MutexID = uint8_t;

struct Mutex {
  template <pipe_t pipe>
  static void Lock(int64_t id, npusim::Site site = {}) {
    npusim::only_on("Mutex", site);
    npusim::tell("Lock", site, {pipe, id});
    if (pipe == PIPE_S) npusim::settle_for_pointers();
  }
  template <pipe_t pipe>
  static void Unlock(int64_t id, npusim::Site site = {}) {
    npusim::tell("Unlock", site, {pipe, id});
  }
};

template <pipe_t src, pipe_t dst>
struct TQueSync {
  void SetFlag(TEventID id, npusim::Site site = {}) const {
    npusim::set_event(npusim::event_between(src, dst), id, site);
  }
  void WaitFlag(TEventID id, npusim::Site site = {}) const {
    npusim::wait_event(npusim::event_between(src, dst), id, site);
  }
};

}  // namespace AscendC

// The compiler's own spellings.
inline void set_flag(pipe_t src, pipe_t dst, int32_t id, npusim::Site site = {}) {
  npusim::set_event(npusim::event_between(src, dst), id, site);
}

inline void wait_flag(pipe_t src, pipe_t dst, int32_t id, npusim::Site site = {}) {
  npusim::wait_event(npusim::event_between(src, dst), id, site);
}

inline void pipe_barrier(pipe_t pipe, npusim::Site site = {}) { npusim::barrier(pipe, site); }
