// LocalTensor and GlobalTensor, and the scalar unit's access to their elements.
#pragma once

#include "npusim/api/formats.h"
#include "npusim/api/records.h"
#include "npusim/steps.h"

#ifndef K_MAX_SHAPE_DIM
#define K_MAX_SHAPE_DIM 8
#endif

namespace AscendC {

enum class TPosition : uint8_t {
  GM,
  A1,
  A2,
  B1,
  B2,
  C1,
  C2,
  CO1,
  CO2,
  VECIN,
  VECOUT,
  VECCALC,
  LCM = VECCALC,
  SPM,
  SHM = SPM,
  TSCM,
  C2PIPE2GM,
  C2PIPE2LOCAL,
  MAX,
};
using QuePosition = TPosition;

enum class Hardware : uint8_t { GM, UB, L1, L0A, L0B, L0C, BIAS, FIXBUF, MAX };
enum class CacheMode : uint8_t {
  CACHE_MODE_DISABLE = 0,
  CACHE_MODE_NORMAL = 1,
  CACHE_MODE_PERSISTENT = 4,
};
enum CacheRwMode : uint8_t { READ = 1, WRITE = 2, RW = 3 };
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };

using TTagType = int32_t;
constexpr int32_t K_MAX_DIM = 8;

struct ShapeInfo {
  uint8_t shapeDim = 0;
  uint8_t originalShapeDim = 0;
  uint32_t shape[K_MAX_DIM] = {};
  uint32_t originalShape[K_MAX_DIM] = {};
  DataFormat dataFormat = DataFormat::ND;

  ShapeInfo() = default;
  ShapeInfo(uint8_t dims, const uint32_t lengths[], DataFormat format = DataFormat::ND)
      : ShapeInfo(dims, lengths, dims, lengths, format) {}
  ShapeInfo(uint8_t dims, const uint32_t lengths[], uint8_t originalDims,
            const uint32_t originalLengths[], DataFormat format)
      : shapeDim(dims), originalShapeDim(originalDims), dataFormat(format) {
    for (int at = 0; at < K_MAX_DIM; ++at) {
      if (at < dims) shape[at] = lengths[at];
      if (at < originalDims) originalShape[at] = originalLengths[at];
    }
  }
};

inline int GetShapeSize(const ShapeInfo& info) {
  int size = 1;
  for (int at = 0; at < info.shapeDim; ++at) size *= static_cast<int>(info.shape[at]);
  return size;
}

template <class T>
class LocalTensor;

}  // namespace AscendC

namespace npusim {

constexpr Memory memory_at(AscendC::TPosition position) {
  using AscendC::TPosition;
  if (position == TPosition::A2) return Memory::L0A;
  if (position == TPosition::B2) return Memory::L0B;
  if (position == TPosition::CO1) return Memory::L0C;
  if (position == TPosition::C2) return Memory::BT;
  if (position == TPosition::C2PIPE2GM) return Memory::FB;
  const bool vector = position >= TPosition::CO2 && position <= TPosition::VECCALC;
  return vector ? Memory::UB : Memory::L1;
}

// One element of a memory. `owner` is its place, or in GM the address that its tensor was given.
struct Spot {
  Site site;
  Memory memory;
  int64_t owner;
  int64_t address;
  int64_t bytes;

  // Counts an access, and returns where to make it.
  void* reach(bool writes) const {
    static const auto CALL = static_cast<int>(text("element"));
    const int64_t tag = owner * 256 + bytes;
    const bool inside = memory == Memory::GM
                            ? in_tensor(address, bytes)
                            : owner != NOWHERE && address >= 0 &&
                                  address + bytes <= core().bytes[static_cast<int>(memory)];
    if (inside) return access(CALL, site, memory, writes, tag, address);
    // The simulator says what is wrong, and may let the kernel go on.
    ask(CALL, site, memory, writes, tag, address, 0, 1);
    static uint8_t nothing[256];
    return memset(nothing, 0, sizeof nothing);
  }

  template <class T>
  T load() const {
    T value;
    memcpy(static_cast<void*>(&value), reach(false), sizeof value);
    return value;
  }

  template <class T>
  void store(const T& value) const {
    memcpy(reach(true), &value, sizeof value);
  }
};

// What `tensor(index)` gives in place of a reference, to tell a read from a write.
template <class T>
struct Element {
  Spot spot;

  operator T() const { return spot.load<T>(); }
  template <class Wide, class = std::enable_if_t<is_narrow_float<T> && std::is_same_v<Wide, float>>>
  operator Wide() const {
    return spot.load<T>();
  }
  const Element& operator=(T value) const { return spot.store(value), *this; }
  const Element& operator=(const Element& other) const { return *this = static_cast<T>(other); }
  const Element& operator+=(T value) const { return *this = static_cast<T>(*this) + value; }
  const Element& operator-=(T value) const { return *this = static_cast<T>(*this) - value; }
  const Element& operator*=(T value) const { return *this = static_cast<T>(*this) * value; }
  const Element& operator/=(T value) const { return *this = static_cast<T>(*this) / value; }
  const Element& operator++() const { return *this += 1; }
  const Element& operator--() const { return *this -= 1; }
  T operator++(int) const {
    const T old = *this;
    return *this = old + 1, old;
  }
  T operator--(int) const {
    const T old = *this;
    return *this = old - 1, old;
  }
  const Element& operator^=(T value) const { return *this = static_cast<T>(*this) ^ value; }
  const Element& operator&=(T value) const { return *this = static_cast<T>(*this) & value; }
  const Element& operator|=(T value) const { return *this = static_cast<T>(*this) | value; }
};

struct Slot;

// A LocalTensor, whatever its type.
struct Local {
  int64_t place = NOWHERE;
  int64_t address = 0;
  int64_t bytes = 0;
  AscendC::TPosition position = AscendC::TPosition::VECCALC;
  Slot* slot = nullptr;
};

inline AscendC::TTagType& tag_of(const Local& tensor, Site site);

// Once a kernel holds a raw pointer, it may read memory without asking.
struct RawPointers {
  bool given;
};

// The right side of `dst = a + b`. `option` is a comparison's mode.
struct Expression {
  const char* name;
  Operand left;
  Operand right;
  int64_t count;
  int64_t option;
  Site site;
};

inline void evaluate(const Operand& dst, int64_t count, const Expression& expression);

}  // namespace npusim

namespace AscendC {

template <class T>
class LocalTensor {
  using Located = npusim::Located<const LocalTensor>;

 public:
  using PrimType = T;

  LocalTensor() = default;
  explicit LocalTensor(const npusim::Local& local) : local_(local) {}
  LocalTensor(TPosition position, uint32_t address, uint32_t size, npusim::Site site = {}) {
    const int64_t bytes = npusim::bytes_of<T>(size);
    const int64_t place = npusim::place_of(site, npusim::memory_at(position), address, bytes);
    local_ = {place, address, bytes, position};
  }

  T GetValue(uint32_t index, npusim::Site site = {}) const {
    return spot(index, site).template load<T>();
  }
  template <class Value>
  void SetValue(uint32_t index, Value value, npusim::Site site = {}) const {
    spot(index, site).store(static_cast<T>(value));
  }
  npusim::Element<T> operator()(uint32_t index, npusim::Site site = {}) const {
    return {spot(index, site)};
  }

  LocalTensor operator[](uint32_t offset) const {
    LocalTensor rest = *this;
    // The chip's addresses have 32 bits, so an offset that wrapped round steps back.
    const int64_t step = npusim::bytes_of<T>(static_cast<int32_t>(offset));
    rest.local_.address += step;
    rest.local_.bytes -= step;
    return rest;
  }
  template <class Other>
  LocalTensor<Other> ReinterpretCast() const {
    return LocalTensor<Other>(local_);
  }
  template <class Other>
  void SetAddrWithOffset(const LocalTensor<Other>& src, uint32_t offset) {
    local_ = src[offset].local();
  }

  uint32_t GetSize() const { return local_.bytes * 8 / npusim::BITS<T>; }
  void SetSize(uint32_t size) { local_.bytes = npusim::bytes_of<T>(size); }
  uint32_t GetLength() const { return local_.bytes; }
  void SetBufferLen(uint32_t bytes) { local_.bytes = bytes; }
  int32_t GetPosition() const { return static_cast<int32_t>(local_.position); }
  ShapeInfo GetShapeInfo() const { return shape_; }
  void SetShapeInfo(const ShapeInfo& shape) { shape_ = shape; }
  TTagType GetUserTag(npusim::Site site = {}) const { return npusim::tag_of(local_, site); }
  void SetUserTag(TTagType tag, npusim::Site site = {}) { npusim::tag_of(local_, site) = tag; }

  uint64_t GetPhyAddr(uint32_t offset = 0, npusim::Site site = {}) const {
    npusim::per_core<npusim::RawPointers>().given = true;
    npusim::point_into(local_.place);
    npusim::settle();
    const int64_t address = local_.address + npusim::bytes_of<T>(offset);
    const npusim::Memory memory = npusim::memory_at(local_.position);
    return reinterpret_cast<uint64_t>(npusim::raw_pointer(memory, address, site));
  }

  void operator=(const npusim::Expression& expression) const {
    npusim::evaluate(operand(), GetSize(), expression);
  }
  auto operator+(Located other) const { return with("Add", other); }
  auto operator-(Located other) const { return with("Sub", other); }
  auto operator*(Located other) const { return with("Mul", other); }
  auto operator/(Located other) const { return with("Div", other); }
  auto operator&(Located other) const { return with("And", other); }
  auto operator|(Located other) const { return with("Or", other); }
  auto operator<(Located other) const { return with("Compare", other, CMPMODE::LT); }
  auto operator>(Located other) const { return with("Compare", other, CMPMODE::GT); }
  auto operator==(Located other) const { return with("Compare", other, CMPMODE::EQ); }
  auto operator<=(Located other) const { return with("Compare", other, CMPMODE::LE); }
  auto operator>=(Located other) const { return with("Compare", other, CMPMODE::GE); }
  auto operator!=(Located other) const { return with("Compare", other, CMPMODE::NE); }

  // These two are npusim's own.
  const npusim::Local& local() const { return local_; }
  npusim::Operand operand(int64_t block_stride = 1, int64_t repeat_stride = 8) const {
    static const int64_t TYPE = npusim::text(npusim::type_name<T>());
    return {local_.place, local_.address, TYPE, block_stride, repeat_stride};
  }

 private:
  npusim::Spot spot(uint32_t index, npusim::Site site) const {
    const int64_t address = local_.address + npusim::bytes_of<T>(static_cast<int32_t>(index));
    return {site, npusim::memory_at(local_.position), local_.place, address, sizeof(T)};
  }

  npusim::Expression with(const char* name, Located other, CMPMODE mode = {}) const {
    const auto option = static_cast<int64_t>(mode);
    return {name, operand(), other.it.operand(), GetSize(), option, other.site};
  }

  npusim::Local local_;
  ShapeInfo shape_;
};

template <class T>
class GlobalTensor {
 public:
  using PrimType = T;

  void SetGlobalBuffer(const T* buffer, uint64_t size = 0) {
    data_ = const_cast<T*>(buffer);
    origin_ = address();
    size_ = size;
  }

  T GetValue(uint64_t offset, npusim::Site site = {}) const {
    return spot(offset, site).template load<T>();
  }
  void SetValue(uint64_t offset, T value, npusim::Site site = {}) const {
    spot(offset, site).store(value);
  }
  npusim::Element<T> operator()(uint64_t offset, npusim::Site site = {}) const {
    return {spot(offset, site)};
  }

  GlobalTensor operator[](uint64_t offset) const {
    GlobalTensor rest = *this;
    rest.data_ = GetPhyAddr(offset);
    rest.size_ = size_ > offset ? size_ - offset : 0;
    return rest;
  }
  template <class Other>
  GlobalTensor<Other> ReinterpretCast() const {
    GlobalTensor<Other> same;
    same.SetGlobalBuffer(reinterpret_cast<Other*>(data_),
                         size_ * npusim::BITS<T> / npusim::BITS<Other>);
    same.past_l2_ = past_l2_;
    return same;
  }

  T* GetPhyAddr(uint64_t offset = 0) const {
    const int64_t step = npusim::bytes_of<T>(static_cast<int64_t>(offset));
    return reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(data_) + step);
  }
  uint64_t GetSize() const { return size_; }
  ShapeInfo GetShapeInfo() const { return shape_; }
  void SetShapeInfo(const ShapeInfo& shape) { shape_ = shape; }
  template <CacheRwMode accesses = CacheRwMode::RW>
  void SetL2CacheHint(CacheMode mode) {
    past_l2_ = mode == CacheMode::CACHE_MODE_DISABLE ? past_l2_ | accesses : past_l2_ & ~accesses;
  }

  // These two are npusim's own.
  int64_t address() const { return npusim::address(npusim::Memory::GM, data_); }
  npusim::Operand operand() const {
    static const int64_t TYPE = npusim::text(npusim::type_name<T>());
    return {npusim::IN_GM, address(), TYPE, 0, 0, past_l2_};
  }

 private:
  template <class>
  friend class GlobalTensor;

  npusim::Spot spot(uint64_t offset, npusim::Site site) const {
    const int64_t at = npusim::address(npusim::Memory::GM, GetPhyAddr(offset));
    return {site, npusim::Memory::GM, origin_, at, sizeof(T)};
  }

  T* data_ = nullptr;
  int64_t origin_ = npusim::NO_ADDRESS;
  uint64_t size_ = 0;
  uint8_t past_l2_ = 0;
  ShapeInfo shape_;
};

}  // namespace AscendC
