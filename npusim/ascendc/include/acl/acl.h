// The part of the acl runtime that programs use around a kernel. Work is done as it is given, so
// streams and contexts are only handles, and waiting for one returns at once.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "npusim/builtins.h"
#include "npusim/graphs.h"
#include "npusim/host.h"

using aclError = int;
using aclFloat16 = uint16_t;
using aclmdlRI = void*;
using aclrtContext = void*;
using aclrtEvent = void*;
using aclrtStream = void*;

constexpr aclError ACL_SUCCESS = 0;
constexpr aclError ACL_ERROR_NONE = 0;
constexpr aclError ACL_ERROR_INVALID_PARAM = 100000;
constexpr aclError ACL_ERROR_BAD_ALLOC = 200000;
constexpr aclError ACL_ERROR_RT_INVALID_DEVICEID = 107001;
constexpr aclError ACL_ERROR_RT_MEMORY_ALLOCATION = 207001;

#define ACL_EVENT_SYNC 0x1U
#define ACL_EVENT_CAPTURE_STREAM_PROGRESS 0x2U
#define ACL_EVENT_TIME_LINE 0x8U
#define ACL_STREAM_FAST_LAUNCH 0x1U
#define ACL_STREAM_FAST_SYNC 0x2U

enum aclmdlRICaptureMode {
  ACL_MODEL_RI_CAPTURE_MODE_GLOBAL,
  ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL,
  ACL_MODEL_RI_CAPTURE_MODE_RELAXED,
};
enum aclrtLastErrLevel { ACL_RT_THREAD_LEVEL };
enum aclrtRunMode { ACL_DEVICE, ACL_HOST };
enum aclrtMemAttr { ACL_DDR_MEM, ACL_HBM_MEM };
enum aclrtMemMallocPolicy {
  ACL_MEM_MALLOC_HUGE_FIRST,
  ACL_MEM_MALLOC_HUGE_ONLY,
  ACL_MEM_MALLOC_NORMAL_ONLY,
};
enum aclrtMemcpyKind {
  ACL_MEMCPY_HOST_TO_HOST,
  ACL_MEMCPY_HOST_TO_DEVICE,
  ACL_MEMCPY_DEVICE_TO_HOST,
  ACL_MEMCPY_DEVICE_TO_DEVICE,
  ACL_MEMCPY_DEFAULT,
};
enum aclrtDevAttr {
  ACL_DEV_ATTR_AICORE_CORE_NUM = 101,
  ACL_DEV_ATTR_CUBE_CORE_NUM = 102,
  ACL_DEV_ATTR_VECTOR_CORE_NUM = 201,
};
enum aclDataType {
  ACL_DT_UNDEFINED = -1,
  ACL_FLOAT = 0,
  ACL_FLOAT16 = 1,
  ACL_INT8 = 2,
  ACL_INT32 = 3,
  ACL_UINT8 = 4,
  ACL_INT16 = 6,
  ACL_UINT16 = 7,
  ACL_UINT32 = 8,
  ACL_INT64 = 9,
  ACL_UINT64 = 10,
  ACL_DOUBLE = 11,
  ACL_BOOL = 12,
  ACL_BF16 = 27,
};

namespace npusim {

template <class T, class Value>
aclError answer(T* place, Value value) {
  if (place == nullptr) return ACL_ERROR_INVALID_PARAM;
  *place = static_cast<T>(value);
  return ACL_SUCCESS;
}

inline void* handle() {
  static char only;
  return &only;
}

// The cycle at which it was recorded.
struct Event {
  int64_t cycle = -1;
};

}  // namespace npusim

inline aclError aclInit(const char* /*configPath*/) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
// A kernel that fails ends the program, so no error is ever left to fetch.
inline aclError aclrtGetLastError(aclrtLastErrLevel /*level*/) { return ACL_SUCCESS; }
inline const char* aclGetRecentErrMsg() { return ""; }

// Programs often name a card of their authors' server, so any number stands for the one device.
inline aclError aclrtSetDevice(int32_t device) {
  return device >= 0 ? ACL_SUCCESS : ACL_ERROR_RT_INVALID_DEVICEID;
}
inline aclError aclrtResetDevice(int32_t device) { return aclrtSetDevice(device); }
inline aclError aclrtGetDevice(int32_t* device) { return npusim::answer(device, 0); }
inline aclError aclrtGetDeviceCount(uint32_t* count) { return npusim::answer(count, 1); }
inline aclError aclrtGetRunMode(aclrtRunMode* mode) { return npusim::answer(mode, ACL_HOST); }
inline const char* aclrtGetSocName() { return npusim::chip().name; }
inline aclError aclrtGetDeviceInfo(uint32_t /*device*/, aclrtDevAttr attribute, int64_t* value) {
  const bool vector = attribute == ACL_DEV_ATTR_VECTOR_CORE_NUM;
  return npusim::answer(value, vector ? npusim::chip().vector_cores : npusim::chip().cube_cores);
}
inline aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }

inline aclError aclrtCreateContext(aclrtContext* context, int32_t /*device*/) {
  return npusim::answer(context, npusim::handle());
}
inline aclError aclrtGetCurrentContext(aclrtContext* context) {
  return aclrtCreateContext(context, 0);
}
inline aclError aclrtSetCurrentContext(aclrtContext /*context*/) { return ACL_SUCCESS; }
inline aclError aclrtDestroyContext(aclrtContext /*context*/) { return ACL_SUCCESS; }

inline aclError aclrtCreateStream(aclrtStream* stream) {
  return npusim::answer(stream, npusim::handle());
}
inline aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t /*priority*/,
                                            uint32_t /*flag*/) {
  return aclrtCreateStream(stream);
}
inline aclError aclrtDestroyStream(aclrtStream /*stream*/) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeStream(aclrtStream /*stream*/) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeStreamWithTimeout(aclrtStream /*stream*/, int32_t /*ms*/) {
  return ACL_SUCCESS;
}

inline aclError aclrtCreateEvent(aclrtEvent* event) {
  if (event == nullptr) return ACL_ERROR_INVALID_PARAM;
  return npusim::answer(event, new npusim::Event);
}
inline aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t /*flag*/) {
  return aclrtCreateEvent(event);
}
inline aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t /*flag*/) {
  return aclrtCreateEvent(event);
}
inline aclError aclrtDestroyEvent(aclrtEvent event) {
  delete static_cast<npusim::Event*>(event);
  return ACL_SUCCESS;
}
inline aclError aclrtRecordEvent(aclrtEvent event, aclrtStream /*stream*/) {
  return npusim::answer(static_cast<npusim::Event*>(event), npusim::Event{npusim::clock_cycles()});
}
inline aclError aclrtResetEvent(aclrtEvent event, aclrtStream /*stream*/) {
  return npusim::answer(static_cast<npusim::Event*>(event), npusim::Event{});
}
inline aclError aclrtSynchronizeEvent(aclrtEvent /*event*/) { return ACL_SUCCESS; }
inline aclError aclrtStreamWaitEvent(aclrtStream /*stream*/, aclrtEvent /*event*/) {
  return ACL_SUCCESS;
}
inline aclError aclrtEventElapsedTime(float* ms, aclrtEvent start, aclrtEvent end) {
  const auto* first = static_cast<const npusim::Event*>(start);
  const auto* last = static_cast<const npusim::Event*>(end);
  if (first == nullptr || last == nullptr || first->cycle < 0 || last->cycle < 0) {
    return ACL_ERROR_INVALID_PARAM;
  }
  const auto cycles = static_cast<double>(last->cycle - first->cycle);
  return npusim::answer(ms, cycles / static_cast<double>(npusim::chip().clock_khz));
}

inline aclError aclrtMalloc(void** pointer, size_t bytes, aclrtMemMallocPolicy /*policy*/,
                            npusim::Site site = {}) {
  if (pointer == nullptr || bytes == 0) return ACL_ERROR_INVALID_PARAM;
  *pointer = npusim::allocate(bytes, false, site);
  return *pointer != nullptr ? ACL_SUCCESS : ACL_ERROR_RT_MEMORY_ALLOCATION;
}
inline aclError aclrtMallocAlign32(void** pointer, size_t bytes, aclrtMemMallocPolicy policy,
                                   npusim::Site site = {}) {
  return aclrtMalloc(pointer, bytes, policy, site);
}
inline aclError aclrtFree(void* pointer, npusim::Site site = {}) {
  if (pointer == nullptr) return ACL_ERROR_INVALID_PARAM;
  return npusim::release(pointer, site) ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}
inline aclError aclrtMallocHost(void** pointer, size_t bytes) {
  if (pointer == nullptr || bytes == 0) return ACL_ERROR_INVALID_PARAM;
  *pointer = calloc(bytes, 1);
  return *pointer != nullptr ? ACL_SUCCESS : ACL_ERROR_BAD_ALLOC;
}
inline aclError aclrtFreeHost(void* pointer) {
  free(pointer);
  return ACL_SUCCESS;
}

inline aclError aclrtMemcpy(void* dst, size_t room, const void* src, size_t bytes,
                            aclrtMemcpyKind /*kind*/, npusim::Site site = {}) {
  if (bytes == 0) return ACL_SUCCESS;
  if (dst == nullptr || src == nullptr || bytes > room) return ACL_ERROR_INVALID_PARAM;
  npusim::host_access(src, bytes, false, site);
  npusim::host_access(dst, bytes, true, site);
  memmove(dst, src, bytes);
  return ACL_SUCCESS;
}
inline aclError aclrtMemcpyAsync(void* dst, size_t room, const void* src, size_t bytes,
                                 aclrtMemcpyKind kind, aclrtStream /*stream*/,
                                 npusim::Site site = {}) {
  return npusim::submit("aclrtMemcpyAsync",
                        [=] { return aclrtMemcpy(dst, room, src, bytes, kind, site); });
}
inline aclError aclrtMemset(void* dst, size_t room, int32_t value, size_t bytes,
                            npusim::Site site = {}) {
  if (dst == nullptr || bytes > room) return ACL_ERROR_INVALID_PARAM;
  npusim::host_access(dst, bytes, true, site);
  memset(dst, value, bytes);
  return ACL_SUCCESS;
}
inline aclError aclrtMemsetAsync(void* dst, size_t room, int32_t value, size_t bytes,
                                 aclrtStream /*stream*/, npusim::Site site = {}) {
  return npusim::submit("aclrtMemsetAsync",
                        [=] { return aclrtMemset(dst, room, value, bytes, site); });
}

inline aclError aclmdlRICaptureBegin(aclrtStream /*stream*/, aclmdlRICaptureMode /*mode*/) {
  return npusim::open_graph() ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}
inline aclError aclmdlRICaptureEnd(aclrtStream /*stream*/, aclmdlRI* graph) {
  void* closed = npusim::close_graph();
  return closed != nullptr ? npusim::answer(graph, closed) : ACL_ERROR_INVALID_PARAM;
}
inline aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream /*stream*/) {
  const bool done = graph != nullptr && npusim::replay(static_cast<npusim::Graph*>(graph));
  return done ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}
inline aclError aclmdlRIDebugJsonPrint(aclmdlRI graph, const char* path, uint32_t /*flags*/) {
  const bool done =
      graph != nullptr && npusim::describe_graph(static_cast<npusim::Graph*>(graph), path);
  return done ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}
inline aclError aclmdlRIDestroy(aclmdlRI graph) {
  if (graph == nullptr) return ACL_ERROR_INVALID_PARAM;
  npusim::destroy_graph(static_cast<npusim::Graph*>(graph));
  return ACL_SUCCESS;
}

inline float aclFloat16ToFloat(aclFloat16 value) { return npusim::widened(value, 10); }
inline aclFloat16 aclFloatToFloat16(float value) { return npusim::narrowed(value, 10); }
