// The vector unit's calls that work lane by lane. generated.h applies the macros here to each such
// opcode of the simulator.
#pragma once

#include "npusim/api/control.h"
#include "npusim/api/tensors.h"

namespace AscendC {

constexpr int32_t DEFAULT_BLK_NUM = 8;
constexpr int32_t DEFAULT_BLK_STRIDE = 1;
constexpr uint8_t DEFAULT_REPEAT_STRIDE = 8;
constexpr uint8_t MAX_REPEAT_TIMES = 255;
constexpr uint16_t ONE_BLK_SIZE = 32;
constexpr uint16_t ONE_REPEAT_BYTE_SIZE = 256;
constexpr uint64_t MASK_PLACEHOLDER = 0;
constexpr uint64_t MASK_PLACEHOLDER_LIST[2] = {0, 0};

enum class MaskMode : uint8_t { NORMAL, COUNTER };

// In the order of `RoundMode` in soc/terms.py, up to CAST_HYBRID, which npusim lacks.
enum class RoundMode : uint8_t {
  CAST_NONE,
  CAST_RINT,
  CAST_FLOOR,
  CAST_CEIL,
  CAST_ROUND,
  CAST_TRUNC,
  CAST_ODD,
  CAST_HYBRID,
  UNKNOWN,  // For a register function's cast that cannot round.
};

struct UnaryRepeatParams {
  int64_t dstBlkStride = 1;
  int64_t srcBlkStride = 1;
  int64_t dstRepStride = 8;
  int64_t srcRepStride = 8;
  bool halfBlock = false;
  uint32_t blockNumber = 8;
  bool repeatStrideMode = false;
  bool strideSizeMode = false;

  constexpr UnaryRepeatParams() = default;
  constexpr UnaryRepeatParams(int64_t dstBlk, int64_t srcBlk, int64_t dstRep, int64_t srcRep,
                              bool half = false)
      : dstBlkStride(dstBlk),
        srcBlkStride(srcBlk),
        dstRepStride(dstRep),
        srcRepStride(srcRep),
        halfBlock(half) {}
};

struct BinaryRepeatParams {
  int64_t dstBlkStride = 1;
  int64_t src0BlkStride = 1;
  int64_t src1BlkStride = 1;
  int64_t dstRepStride = 8;
  int64_t src0RepStride = 8;
  int64_t src1RepStride = 8;
  uint32_t blockNumber = 8;
  bool repeatStrideMode = false;
  bool strideSizeMode = false;

  constexpr BinaryRepeatParams() = default;
  constexpr BinaryRepeatParams(int64_t dstBlk, int64_t src0Blk, int64_t src1Blk, int64_t dstRep,
                               int64_t src0Rep, int64_t src1Rep)
      : dstBlkStride(dstBlk),
        src0BlkStride(src0Blk),
        src1BlkStride(src1Blk),
        dstRepStride(dstRep),
        src0RepStride(src0Rep),
        src1RepStride(src1Rep) {}
};

// Says which of two tensors stands for a scalar, its first element.
struct BinaryConfig {
  int8_t scalarTensorIndex = 1;
};
inline constexpr BinaryConfig DEFAULT_BINARY_CONFIG = {1};
struct BinaryDefaultType {};

}  // namespace AscendC

namespace npusim {

// How a call says which elements it works on. decoding/calls.py has the same.
enum class Span : uint8_t { COUNT, LANES, BITS, REGISTER, COUNT_IN_REGISTER, REPEATS };

// A number of lanes, or the manual's array of bits.
struct Mask {
  int64_t lanes = 0;
  const uint64_t* bits = nullptr;

  template <class T, class = std::enable_if_t<std::is_convertible_v<T, int64_t>>>
  Mask(T lanes) : lanes(lanes) {}
  Mask(const uint64_t* bits) : bits(bits) {}
};

struct Extent {
  Span span;
  int64_t low;
  int64_t high;
  int64_t repeats;
};

// On the 950, a call by count always brings its own.
inline Extent counted(int64_t count, bool sets_mask = true) {
  return {sets_mask || IS_3510 ? Span::COUNT : Span::COUNT_IN_REGISTER, count, 0, 1};
}

inline Extent repeated(int64_t repeats) { return {Span::REPEATS, 0, 0, repeats}; }

// Only a repeat of more than 64 lanes reads the array's second word, which may not be there.
template <class... Types>
Extent masked(Mask mask, int64_t repeats, bool sets_mask = true) {
  if (!sets_mask) return {Span::REGISTER, 0, 0, repeats};
  if (mask.bits == nullptr) return {Span::LANES, mask.lanes, 0, repeats};
  const uint64_t high = ((sizeof(Types) < 4) && ...) ? mask.bits[1] : 0;
  return {Span::BITS, static_cast<int64_t>(mask.bits[0]), static_cast<int64_t>(high), repeats};
}

// What a call has besides its operands. Only `scalar` can change without making a new instruction.
struct Extras {
  int64_t scalar = 0;
  int64_t first = 0;
  int64_t second = 0;
};

inline Record vector_record(Extent extent, Extras extras) {
  const auto span = static_cast<int64_t>(extent.span);
  return {extras.scalar,  span,         extent.low,   extent.high,
          extent.repeats, extras.first, extras.second};
}

inline void vector(const char* name, Site site, Extent extent,
                   std::initializer_list<Operand> operands, Extras extras = {}) {
  Record record = vector_record(extent, extras);
  for (const Operand& operand : operands) record.add(operand);
  record.send(name, site);
}

inline void evaluate(const Operand& dst, int64_t count, const Expression& expression) {
  if (strcmp(expression.name, "Compare") == 0) count = expression.count;
  vector(expression.name, expression.site, counted(count), {dst, expression.left, expression.right},
         {0, expression.option});
}

template <class Params>
void refuse_reserved(const Params& steps, Site site) {
  if (steps.repeatStrideMode || steps.strideSizeMode)
    lack("repeatStrideMode and strideSizeMode", site);
}

template <class T, class U>
void unary(const char* name, Site site, Extent extent, const AscendC::LocalTensor<T>& dst,
           const AscendC::LocalTensor<U>& src, const AscendC::UnaryRepeatParams& steps = {},
           Extras extras = {}) {
  refuse_reserved(steps, site);
  vector(name, site, extent,
         {dst.operand(steps.dstBlkStride, steps.dstRepStride),
          src.operand(steps.srcBlkStride, steps.srcRepStride)},
         extras);
}

template <class T, class U, class V>
void binary(const char* name, Site site, Extent extent, const AscendC::LocalTensor<T>& dst,
            const AscendC::LocalTensor<U>& src0, const AscendC::LocalTensor<V>& src1,
            const AscendC::BinaryRepeatParams& steps = {}, Extras extras = {}) {
  refuse_reserved(steps, site);
  vector(name, site, extent,
         {dst.operand(steps.dstBlkStride, steps.dstRepStride),
          src0.operand(steps.src0BlkStride, steps.src0RepStride),
          src1.operand(steps.src1BlkStride, steps.src1RepStride)},
         extras);
}

// A tensor and a scalar, in either order. The scalar may be the first element of a tensor.
template <class T>
struct WithScalar {
  const AscendC::LocalTensor<T>& tensor;
  int64_t scalar;
  bool scalar_first;
};

template <class T, class Scalar>
WithScalar<T> with_scalar(const AscendC::LocalTensor<T>& a, const Scalar& b, int /*index*/,
                          Site /*site*/) {
  return {a, to_bits(static_cast<T>(b)), false};
}

template <class T, class Scalar>
WithScalar<T> with_scalar(const Scalar& a, const AscendC::LocalTensor<T>& b, int /*index*/,
                          Site site) {
  only_on("call with its scalar first", site);
  return {b, to_bits(static_cast<T>(a)), true};
}

template <class T>
WithScalar<T> with_scalar(const AscendC::LocalTensor<T>& a, const AscendC::LocalTensor<T>& b,
                          int index, Site site) {
  only_on("call that takes its scalar from a tensor", site);
  if (index == 0) return {b, to_bits(a.GetValue(0, site)), true};
  return {a, to_bits(b.GetValue(0, site)), false};
}

// Bit 0 says that an algorithm keeps subnormals, and bit 1 that it rounds correctly.
template <class Algo>
constexpr int precision_of(Algo algo) {
  const bool is_exact = algo == Algo::DIFF_COMPENSATION || algo == Algo::PRECISION_0ULP_FTZ_TRUE ||
                        algo == Algo::PRECISION_0ULP_FTZ_FALSE;
  return (algo >= Algo::PRECISION_0ULP_FTZ_FALSE ? 1 : 0) | (is_exact ? 2 : 0);
}

template <class Config>
Extras by_algorithm(const Config& config, Site site) {
  if (config.algo != decltype(config.algo)::INTRINSIC) only_on("choice of algorithm", site);
  return {0, precision_of(config.algo)};
}

}  // namespace npusim

#define NPUSIM_UNARY(Name)                                                                    \
  template <class T>                                                                          \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count,              \
            npusim::Site site = {}) {                                                         \
    npusim::unary(#Name, site, npusim::counted(count), dst, src);                             \
  }                                                                                           \
  template <class T, bool isSetMask = true>                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, npusim::Mask mask,          \
            int64_t repeats, const UnaryRepeatParams& steps, npusim::Site site = {}) {        \
    npusim::unary(#Name, site, npusim::masked<T>(mask, repeats, isSetMask), dst, src, steps); \
  }

// Those that keep subnormals come last. Each call has only some of these in the manual.
#define NPUSIM_ALGORITHMS(Name, NAME)                        \
  enum class Name##Algo : uint8_t{INTRINSIC,                 \
                                  DIFF_COMPENSATION,         \
                                  FAST_INVERSE,              \
                                  PRECISION_1ULP_FTZ_TRUE,   \
                                  PRECISION_0ULP_FTZ_TRUE,   \
                                  PRECISION_0ULP_FTZ_FALSE,  \
                                  PRECISION_1ULP_FTZ_FALSE}; \
  struct Name##Config {                                      \
    Name##Algo algo = Name##Algo::INTRINSIC;                 \
  };                                                         \
  inline constexpr Name##Config DEFAULT_##NAME##_CONFIG;

#define NPUSIM_ITERATIVE(Name, NAME)                                                              \
  NPUSIM_ALGORITHMS(Name, NAME)                                                                   \
  template <class T, const Name##Config& config = DEFAULT_##NAME##_CONFIG>                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count,                  \
            npusim::Site site = {}) {                                                             \
    npusim::unary(#Name, site, npusim::counted(count), dst, src, {},                              \
                  npusim::by_algorithm(config, site));                                            \
  }                                                                                               \
  template <class T, bool isSetMask = true, const Name##Config& config = DEFAULT_##NAME##_CONFIG> \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, npusim::Mask mask,              \
            int64_t repeats, const UnaryRepeatParams& steps, npusim::Site site = {}) {            \
    npusim::unary(#Name, site, npusim::masked<T>(mask, repeats, isSetMask), dst, src, steps,      \
                  npusim::by_algorithm(config, site));                                            \
  }

// The last arguments declare T, the destination's type, and U if the sources have another.
#define NPUSIM_BINARY_OF(Name, U, ...)                                                           \
  template <__VA_ARGS__>                                                                         \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1,   \
            int64_t count, npusim::Site site = {}) {                                             \
    npusim::binary(#Name, site, npusim::counted(count), dst, src0, src1);                        \
  }                                                                                              \
  template <__VA_ARGS__, bool isSetMask = true>                                                  \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1,   \
            npusim::Mask mask, int64_t repeats, const BinaryRepeatParams& steps,                 \
            npusim::Site site = {}) {                                                            \
    npusim::binary(#Name, site, npusim::masked<T, U>(mask, repeats, isSetMask), dst, src0, src1, \
                   steps);                                                                       \
  }
#define NPUSIM_BINARY(Name) NPUSIM_BINARY_OF(Name, T, class T)
#define NPUSIM_CONVERTING(Name) NPUSIM_BINARY_OF(Name, U, class T, class U)

#define NPUSIM_WITH_SCALAR(Name)                                                                   \
  template <class = void, bool isSetMask = true,                                                   \
            const BinaryConfig& config = DEFAULT_BINARY_CONFIG, class T, class A, class B>         \
  void Name(const LocalTensor<T>& dst, const A& a, const B& b, int64_t count,                      \
            npusim::Site site = {}) {                                                              \
    const auto given = npusim::with_scalar(a, b, config.scalarTensorIndex, site);                  \
    npusim::unary(#Name, site, npusim::counted(count, isSetMask), dst, given.tensor, {},           \
                  {given.scalar, 0, given.scalar_first});                                          \
  }                                                                                                \
  template <class = void, bool isSetMask = true,                                                   \
            const BinaryConfig& config = DEFAULT_BINARY_CONFIG, class T, class A, class B>         \
  void Name(const LocalTensor<T>& dst, const A& a, const B& b, npusim::Mask mask, int64_t repeats, \
            const UnaryRepeatParams& steps, npusim::Site site = {}) {                              \
    const auto given = npusim::with_scalar(a, b, config.scalarTensorIndex, site);                  \
    npusim::unary(#Name, site, npusim::masked<T>(mask, repeats, isSetMask), dst, given.tensor,     \
                  steps, {given.scalar, 0, given.scalar_first});                                   \
  }                                                                                                \
  template <class T, class U, bool isSetMask = true>                                               \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, npusim::Given<U> scalar,         \
            int64_t count, npusim::Site site = {}) {                                               \
    Name<T, isSetMask>(dst, src, scalar, count, site);                                             \
  }                                                                                                \
  template <class T, class U, bool isSetMask = true>                                               \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, npusim::Given<U> scalar,         \
            npusim::Mask mask, int64_t repeats, const UnaryRepeatParams& steps,                    \
            npusim::Site site = {}) {                                                              \
    Name<T, isSetMask>(dst, src, scalar, mask, repeats, steps, site);                              \
  }

namespace AscendC {

NPUSIM_ALGORITHMS(Div, DIV)

template <class T, const DivConfig& config = DEFAULT_DIV_CONFIG>
void Div(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
         int64_t count, npusim::Site site = {}) {
  npusim::binary("Div", site, npusim::counted(count), dst, src0, src1, {},
                 npusim::by_algorithm(config, site));
}

template <class T, bool isSetMask = true, const DivConfig& config = DEFAULT_DIV_CONFIG>
void Div(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
         npusim::Mask mask, int64_t repeats, const BinaryRepeatParams& steps,
         npusim::Site site = {}) {
  npusim::binary("Div", site, npusim::masked<T>(mask, repeats, isSetMask), dst, src0, src1, steps,
                 npusim::by_algorithm(config, site));
}

inline void SetMaskCount(npusim::Site site = {}) { npusim::tell("SetMaskCount", site); }
inline void SetMaskNorm(npusim::Site site = {}) { npusim::tell("SetMaskNorm", site); }
inline void ResetMask(npusim::Site site = {}) { npusim::tell("ResetMask", site); }

template <class T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low, npusim::Site site = {}) {
  npusim::tell("SetVectorMask", site, {static_cast<int64_t>(high), static_cast<int64_t>(low)});
}

template <class T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int64_t length, npusim::Site site = {}) {
  const auto ones = [](int64_t count) { return count >= 64 ? ~0ULL : (1ULL << count) - 1; };
  if (mode == MaskMode::COUNTER) return SetVectorMask<T>(0, length, site);
  SetVectorMask<T>(length > 64 ? ones(length - 64) : 0, length > 0 ? ones(length) : 0, site);
}

// The manual leaves these out, but shipped kernels use them.
struct AscendCUtils {
  static constexpr int32_t GetBitSize(int32_t bytes) { return 8 * bytes; }
  template <class T, bool isSetMask = true>
  static void SetMask(uint64_t high, uint64_t low, npusim::Site site = {}) {
    if (isSetMask) SetVectorMask<T>(high, low, site);
  }
  template <class T, bool isSetMask = true>
  static void SetMask(int64_t length, npusim::Site site = {}) {
    if (isSetMask) SetVectorMask<T>(length, site);
  }
  static void ResetMask(npusim::Site site = {}) { AscendC::ResetMask(site); }
  static void SetOverflow(int64_t overflows, npusim::Site site = {}) {
    SetCtrlSpr<48, 48>(overflows, site);
  }
};

template <class T>
void Duplicate(const LocalTensor<T>& dst, npusim::Given<T> value, int64_t count,
               npusim::Site site = {}) {
  npusim::vector("Duplicate", site, npusim::counted(count), {dst.operand()},
                 {npusim::to_bits(value)});
}

template <class T>
void Duplicate(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count,
               npusim::Site site = {}) {
  npusim::only_on("Duplicate from a tensor", site);
  Duplicate(dst, src.GetValue(0, site), count, site);
}

template <class T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, npusim::Given<T> value, npusim::Mask mask,
               int64_t repeats, int64_t blockStride, int64_t repeatStride, npusim::Site site = {}) {
  npusim::vector("Duplicate", site, npusim::masked<T>(mask, repeats, isSetMask),
                 {dst.operand(blockStride, repeatStride)}, {npusim::to_bits(value)});
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, npusim::Given<T> first, int64_t count,
                    npusim::Site site = {}) {
  npusim::vector("CreateVecIndex", site, npusim::counted(count), {dst.operand()},
                 {npusim::to_bits(first)});
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, npusim::Given<T> first, npusim::Mask mask,
                    int64_t repeats, int64_t blockStride, int64_t repeatStride,
                    npusim::Site site = {}) {
  npusim::vector("CreateVecIndex", site, npusim::masked<T>(mask, repeats),
                 {dst.operand(blockStride, repeatStride)}, {npusim::to_bits(first)});
}

template <class T, class U>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, npusim::Given<U> factor,
          int64_t count, npusim::Site site = {}) {
  npusim::unary("Axpy", site, npusim::counted(count), dst, src, {}, {npusim::to_bits(factor)});
}

template <class T, class U, bool isSetMask = true>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, npusim::Given<U> factor,
          npusim::Mask mask, int64_t repeats, const UnaryRepeatParams& steps,
          npusim::Site site = {}) {
  npusim::unary("Axpy", site, npusim::masked<T, U>(mask, repeats, isSetMask), dst, src, steps,
                {npusim::to_bits(factor)});
}

template <class T, bool isSetMask = true>
void ShiftRight(const LocalTensor<T>& dst, const LocalTensor<T>& src, npusim::Given<T> bits,
                npusim::Mask mask, int64_t repeats, const UnaryRepeatParams& steps, bool rounds,
                npusim::Site site = {}) {
  npusim::unary("ShiftRight", site, npusim::masked<T>(mask, repeats, isSetMask), dst, src, steps,
                {npusim::to_bits(bits), rounds});
}

template <class T, class U>
void ShiftLeft(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& bits,
               int64_t count, npusim::Site site = {}) {
  npusim::binary("ShiftLeft", site, npusim::counted(count), dst, src, bits);
}

template <class T, class U>
void ShiftRight(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& bits,
                int64_t count, npusim::Site site = {}) {
  npusim::binary("ShiftRight", site, npusim::counted(count), dst, src, bits);
}

template <class T>
void Mull(const LocalTensor<T>& low, const LocalTensor<T>& high, const LocalTensor<T>& src0,
          const LocalTensor<T>& src1, int64_t count, npusim::Site site = {}) {
  npusim::vector("Mull", site, npusim::counted(count),
                 {low.operand(), high.operand(), src0.operand(), src1.operand()});
}

}  // namespace AscendC
