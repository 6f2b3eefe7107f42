// Comparisons, which make packed bits, and Select, which reads them.
#pragma once

#include "npusim/api/vector.h"

namespace AscendC {

enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };

}  // namespace AscendC

namespace npusim {

// What the scalar unit knows of the comparison register, whose bits the simulator keeps.
struct Comparison {
  int64_t bytes;  // How many were written.
  int64_t word;   // A scalar or an address, which SetCmpMask left there for Select.
};

inline Operand bits_at(int64_t place, int64_t address = 0) {
  return {place, address, text("uint8")};
}

template <class T, class U, class A, class B>
void compare_scalar(Site site, Extent extent, const AscendC::LocalTensor<T>& dst, const A& a,
                    const B& b, int index, AscendC::CMPMODE mode, const U& steps) {
  const auto given = with_scalar(a, b, index, site);
  unary("Compares", site, extent, dst, given.tensor, steps,
        {given.scalar, static_cast<int64_t>(mode), given.scalar_first});
}

template <class T, class A, class B>
void select(Site site, Extent extent, const AscendC::LocalTensor<T>& dst, Operand bits, const A& a,
            const B& b, int index, AscendC::SELMODE mode,
            const AscendC::BinaryRepeatParams& steps = {}) {
  using Tensor = AscendC::LocalTensor<T>;
  refuse_reserved(steps, site);
  const Operand out = dst.operand(steps.dstBlkStride, steps.dstRepStride);
  if constexpr (std::is_same_v<A, Tensor> && std::is_same_v<B, Tensor>) {
    if (mode != AscendC::SELMODE::VSEL_TENSOR_SCALAR_MODE) {
      return vector("Select", site, extent,
                    {out, bits, a.operand(steps.src0BlkStride, steps.src0RepStride),
                     b.operand(steps.src1BlkStride, steps.src1RepStride)},
                    {0, static_cast<int64_t>(mode)});
    }
  }
  const auto given = with_scalar(a, b, index, site);
  vector("Select", site, extent,
         {out, bits, given.tensor.operand(steps.src0BlkStride, steps.src0RepStride)},
         {given.scalar, static_cast<int64_t>(mode), given.scalar_first});
}

}  // namespace npusim

namespace AscendC {

template <class T, class U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
             CMPMODE mode, int64_t count, npusim::Site site = {}) {
  npusim::binary("Compare", site, npusim::counted(count), dst, src0, src1, {},
                 {0, static_cast<int64_t>(mode)});
}

template <class T, class U, bool isSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
             CMPMODE mode, npusim::Mask mask, int64_t repeats, const BinaryRepeatParams& steps,
             npusim::Site site = {}) {
  npusim::binary("Compare", site, npusim::masked<T>(mask, repeats, isSetMask), dst, src0, src1,
                 steps, {0, static_cast<int64_t>(mode)});
}

template <class T, bool isSetMask = true>
void Compare(const LocalTensor<T>& src0, const LocalTensor<T>& src1, CMPMODE mode,
             npusim::Mask mask, const BinaryRepeatParams& steps, npusim::Site site = {}) {
  npusim::per_core<npusim::Comparison>().bytes = ONE_REPEAT_BYTE_SIZE / sizeof(T) / 8;
  npusim::vector("Compare", site, npusim::masked<T>(mask, 1, isSetMask),
                 {npusim::bits_at(npusim::COMPARISON), src0.operand(steps.src0BlkStride),
                  src1.operand(steps.src1BlkStride)},
                 {0, static_cast<int64_t>(mode)});
}

#define NPUSIM_COMPARES(Name)                                                                   \
  template <class = void, class = void, bool isSetMask = true,                                  \
            const BinaryConfig& config = DEFAULT_BINARY_CONFIG, class U, class A, class B>      \
  void Name(const LocalTensor<U>& dst, const A& a, const B& b, CMPMODE mode, int64_t count,     \
            npusim::Site site = {}) {                                                           \
    npusim::compare_scalar(site, npusim::counted(count), dst, a, b, config.scalarTensorIndex,   \
                           mode, UnaryRepeatParams{});                                          \
  }                                                                                             \
  template <class = void, class = void, bool isSetMask = true,                                  \
            const BinaryConfig& config = DEFAULT_BINARY_CONFIG, class U, class A, class B>      \
  void Name(const LocalTensor<U>& dst, const A& a, const B& b, CMPMODE mode, npusim::Mask mask, \
            int64_t repeats, const UnaryRepeatParams& steps, npusim::Site site = {}) {          \
    using T = typename std::conditional_t<std::is_convertible_v<A, float>, B, A>::PrimType;     \
    npusim::compare_scalar(site, npusim::masked<T>(mask, repeats, isSetMask), dst, a, b,        \
                           config.scalarTensorIndex, mode, steps);                              \
  }
NPUSIM_COMPARES(Compares)
NPUSIM_COMPARES(CompareScalar)
#undef NPUSIM_COMPARES

template <class T>
void GetCmpMask(const LocalTensor<T>& dst, npusim::Site site = {}) {
  const int64_t bytes = npusim::per_core<npusim::Comparison>().bytes;
  npusim::vector("GetCmpMask", site, npusim::repeated(1),
                 {dst.operand(), npusim::bits_at(npusim::COMPARISON)}, {0, bytes});
}

template <class T>
void SetCmpMask(const LocalTensor<T>& src, npusim::Site site = {}) {
  constexpr int64_t BYTES = 16;
  npusim::vector("SetCmpMask", site, npusim::repeated(1),
                 {npusim::bits_at(npusim::COMPARISON), src.operand()}, {0, BYTES});
  npusim::hand_over();
  auto& known = npusim::per_core<npusim::Comparison>();
  known.bytes = BYTES;
  memcpy(&known.word, npusim::unwatched_pointer(npusim::Memory::UB, src.local().address),
         sizeof known.word);
}

template <class = void, class = void, const BinaryConfig& config = DEFAULT_BINARY_CONFIG, class T,
          class U, class A, class B>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const A& a, const B& b,
            SELMODE mode, int64_t count, npusim::Site site = {}) {
  npusim::select(site, npusim::counted(count), dst, bits.operand(), a, b, config.scalarTensorIndex,
                 mode);
}

template <class = void, class = void, bool isSetMask = true,
          const BinaryConfig& config = DEFAULT_BINARY_CONFIG, class T, class U, class A, class B>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const A& a, const B& b,
            SELMODE mode, npusim::Mask mask, int64_t repeats, const BinaryRepeatParams& steps,
            npusim::Site site = {}) {
  npusim::select(site, npusim::masked<T>(mask, repeats, isSetMask), dst, bits.operand(), a, b,
                 config.scalarTensorIndex, mode, steps);
}

// The scalar is in the comparison register.
template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src,
            int64_t repeats, const BinaryRepeatParams& steps, npusim::Site site = {}) {
  const T scalar = npusim::from_bits<T>(npusim::per_core<npusim::Comparison>().word);
  npusim::select(site, npusim::masked<T>(0, repeats, false), dst, bits.operand(), src, scalar, 1,
                 SELMODE::VSEL_TENSOR_SCALAR_MODE, steps);
}

// The comparison register holds the bits, or their address.
template <class T, SELMODE mode>
void Select(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
            int64_t repeats, const BinaryRepeatParams& steps, npusim::Site site = {}) {
  const npusim::Operand bits =
      mode == SELMODE::VSEL_CMPMASK_SPR
          ? npusim::bits_at(npusim::COMPARISON)
          : npusim::bits_at(npusim::ANYWHERE_IN_UB,
                            npusim::ub_address(npusim::per_core<npusim::Comparison>().word));
  npusim::select(site, npusim::masked<T>(0, repeats, false), dst, bits, src0, src1, 1, mode, steps);
}

}  // namespace AscendC
