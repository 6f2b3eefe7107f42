// Printing and assertions. They take no simulated time.
#pragma once

#include "npusim/api/tensors.h"

namespace npusim {

#if defined(ASCENDC_DUMP) && ASCENDC_DUMP == 0
constexpr bool DUMPS = false;
#else
constexpr bool DUMPS = true;
#endif

template <class T>
void print_element(T value) {
  if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    printf("%lld", static_cast<long long>(value));
  } else if constexpr (std::is_convertible_v<T, float> && !std::is_integral_v<T>) {
    printf("%f", static_cast<double>(value));
  } else {
    printf("%llu", static_cast<unsigned long long>(to_bits(value)));
  }
}

// Prints from `next` on, in brackets by shape, with a dash for each element past `end`.
template <class T>
void print_nested(const T*& next, const T* end, const uint32_t* shape, int dims) {
  if (dims == 0) return next < end ? print_element(*next++) : static_cast<void>(putchar('-'));
  putchar('[');
  for (uint32_t at = 0; at < *shape; ++at) {
    if (at > 0) fputs(dims == 1 ? "," : ",\n", stdout);
    print_nested(next, end, shape + 1, dims - 1);
  }
  putchar(']');
}

// Whether a shape asks for more dashes than anyone would read.
inline bool is_far_larger(const AscendC::ShapeInfo& shape, uint32_t count) {
  constexpr double MOST_DASHES = 1 << 16;
  if (shape.shapeDim > AscendC::K_MAX_DIM) return true;
  double places = 1;
  for (int at = 0; at < shape.shapeDim && shape.shape[at] > 0; ++at) places *= shape.shape[at];
  return places > count + MOST_DASHES;
}

template <class T>
void dump(Site site, Memory memory, int64_t address, uint32_t label, uint32_t count,
          const AscendC::ShapeInfo& shape = {}) {
  if (!DUMPS || count == 0) return;
  constexpr const char* NAMES[] = {"GM", "UB", "L1", "L0A", "L0B", "L0C", "BT", "FB"};
  const auto index = static_cast<int>(memory);
  const int64_t bytes = count * sizeof(T);
  if (memory == Memory::GM ? !in_tensor(address, bytes)
                           : address < 0 || address + bytes > core().bytes[index]) {
    return warn(site, "range", "this dump passes the end of its memory, and is left out");
  }
  const bool shaped = shape.shapeDim > 0 && !is_far_larger(shape, count);
  if (shape.shapeDim > 0 && !shaped) {
    warn(site, "range", "the shape of this dump is far larger than its size, and is left out");
  }
  settle();
  const Printing printing;
  printf("DumpTensor: desc=%u, addr=0x%lx, data_type=%s, position=%s, dump_size=%u\n", label,
         address, type_name<T>(), NAMES[index], count);
  const auto* next = reinterpret_cast<const T*>(unwatched_pointer(memory, address));
  print_nested(next, next + count, shaped ? shape.shape : &count, shaped ? shape.shapeDim : 1);
  putchar('\n');
}

template <class T>
void dump_at(Site site, const T* start, uint32_t label, uint32_t count) {
  for (const Memory memory : {Memory::GM, Memory::UB, Memory::L1, Memory::L0C}) {
    const int64_t at = address(memory, start);
    if (at != NO_ADDRESS) return dump<T>(site, memory, at, label, count);
  }
}

template <class... Values>
[[noreturn]] void assertion_failed(Site site, const char* condition, const char* format = "%s",
                                   Values... values) {
  char message[1024];
  int length = snprintf(message, sizeof message / 2, "assertion failed: %s", condition);
  if (sizeof...(values) > 0 || strcmp(format, "%s") != 0) {
    length = static_cast<int>(strlen(strcat(message, ": ")));
    snprintf(message + length, sizeof message - length, format, printable(values)..., "");
  }
  if (in_kernel()) fail(site, "assertion", message);
  fprintf(stderr, "%s:%d: %s\n", site.file, site.line, message);
  abort();
}

}  // namespace npusim

#define ascendc_assert(condition, ...) \
  ((condition) ? void() : npusim::assertion_failed({}, #condition, ##__VA_ARGS__))
#undef assert
#define assert ascendc_assert

// The vendor's build for the chip drops these two unread, so sources may name what does not exist.
#if defined(ASCENDC_DEBUG) || defined(ASCENDC_CPU_DEBUG)
#define ASSERT(...) ascendc_assert(__VA_ARGS__)
#else
#define ASSERT(...)
#endif
#define ASCENDC_ASSERT(condition, ...) ASSERT(condition)
#define KERNEL_LOG(...)

#define NPUSIM_DUMP_AT(Name)                                                          \
  template <class T>                                                                  \
  void Name(const T* start, uint32_t label, uint32_t count, npusim::Site site = {}) { \
    npusim::dump_at(site, start, label, count);                                       \
  }
NPUSIM_DUMP_AT(asc_dump)
NPUSIM_DUMP_AT(asc_dump_gm)
NPUSIM_DUMP_AT(asc_dump_ubuf)
NPUSIM_DUMP_AT(asc_dump_l1buf)
NPUSIM_DUMP_AT(asc_dump_cbuf)
#undef NPUSIM_DUMP_AT

namespace AscendC {

using ::printf;

template <class... Values>
void PRINTF(const char* format, Values... values) {
  if (npusim::DUMPS) printf(format, values..., "");
}

template <class T>
void DumpTensor(const LocalTensor<T>& tensor, uint32_t label, uint32_t count,
                const ShapeInfo& shape = {}, npusim::Site site = {}) {
  const npusim::Local& local = tensor.local();
  npusim::dump<T>(site, npusim::memory_at(local.position), local.address, label, count, shape);
}

template <class T>
void DumpTensor(const GlobalTensor<T>& tensor, uint32_t label, uint32_t count,
                const ShapeInfo& shape = {}, npusim::Site site = {}) {
  npusim::dump<T>(site, npusim::Memory::GM, tensor.address(), label, count, shape);
}

template <class Tensor>
void DumpAccChkPoint(const Tensor& tensor, uint32_t label, uint32_t offset, uint32_t count,
                     npusim::Site site = {}) {
  DumpTensor(tensor[offset], label, count, {}, site);
}

[[noreturn]] inline void Trap(npusim::Site site = {}) {
  npusim::fail(site, "assertion", "the kernel calls Trap");
}

// Marks for the vendor's profiler. A trace has every instruction, with its line.
inline void PrintTimeStamp(uint32_t /*label*/) {}
inline void MetricsProfStart() {}
inline void MetricsProfStop() {}
template <pipe_t, uint16_t = 0>
void MarkStamp(uint16_t /*index*/ = 0) {}

}  // namespace AscendC

using AscendC::PRINTF;

#define TRACE_START(...)
#define TRACE_STOP(...)
