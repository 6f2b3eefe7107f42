// The names that these calls had under MicroAPI.
#pragma once

#include "npusim/registers/arithmetic.h"
#include "npusim/registers/masks.h"
#include "npusim/registers/memory.h"

namespace AscendC::Reg {

// A site cannot follow a pack of arguments, so each number of them has its own pair of templates.
#define NPUSIM_ALL(...) __VA_ARGS__
#define NPUSIM_FORWARDS(Old, New, types, parameters, arguments)     \
  template <NPUSIM_ALL types>                                       \
  auto Old(NPUSIM_ALL parameters, npusim::Site site = {})           \
      -> decltype(New(NPUSIM_ALL arguments, site)) {                \
    New(NPUSIM_ALL arguments, site);                                \
  }                                                                 \
  template <class T, auto... choices, NPUSIM_ALL types>             \
  auto Old(NPUSIM_ALL parameters, npusim::Site site = {})           \
      -> decltype(New<T, choices...>(NPUSIM_ALL arguments, site)) { \
    New<T, choices...>(NPUSIM_ALL arguments, site);                 \
  }
#define NPUSIM_RENAMED(Old, New)                                                              \
  NPUSIM_FORWARDS(Old, New, (class A, class B), (A && a, B && b), (a, b))                     \
  NPUSIM_FORWARDS(Old, New, (class A, class B, class C), (A && a, B && b, C && c), (a, b, c)) \
  NPUSIM_FORWARDS(Old, New, (class A, class B, class C, class D),                             \
                  (A && a, B && b, C && c, D && d), (a, b, c, d))                             \
  NPUSIM_FORWARDS(Old, New, (class A, class B, class C, class D, class E),                    \
                  (A && a, B && b, C && c, D && d, E && e), (a, b, c, d, e))

#define NPUSIM_REDUCES(Old, New, type)                                          \
  template <class T = DefaultType, class U, class V>                            \
  void Old(U& dst, const V& src, const MaskReg& mask, npusim::Site site = {}) { \
    New<type>(dst, src, mask, site);                                            \
  }

NPUSIM_RENAMED(DataCopy, LoadAlign)
NPUSIM_RENAMED(DataCopy, StoreAlign)
NPUSIM_RENAMED(DataCopyUnAlign, LoadUnAlign)
NPUSIM_RENAMED(DataCopyUnAlign, StoreUnAlign)
NPUSIM_RENAMED(DataCopyGather, Gather)
NPUSIM_RENAMED(DataCopyGatherB, GatherB)
NPUSIM_RENAMED(DataCopyScatter, Scatter)
NPUSIM_RENAMED(CompareScalar, Compares)
NPUSIM_RENAMED(Copy, Move)
NPUSIM_RENAMED(FusedAbsSub, AbsSub)
NPUSIM_RENAMED(FusedExpSub, ExpSub)
NPUSIM_RENAMED(FusedMulDstAdd, MulDstAdd)
NPUSIM_RENAMED(GatherMask, Squeeze)
NPUSIM_RENAMED(MaskInterleave, Interleave)
NPUSIM_RENAMED(MaskDeInterleave, DeInterleave)
NPUSIM_REDUCES(ReduceSum, Reduce, ReduceType::SUM)
NPUSIM_REDUCES(ReduceMax, Reduce, ReduceType::MAX)
NPUSIM_REDUCES(ReduceMin, Reduce, ReduceType::MIN)
NPUSIM_REDUCES(ReduceSumWithDataBlock, ReduceDataBlock, ReduceType::SUM)
NPUSIM_REDUCES(ReduceMaxWithDataBlock, ReduceDataBlock, ReduceType::MAX)
NPUSIM_REDUCES(ReduceMinWithDataBlock, ReduceDataBlock, ReduceType::MIN)
NPUSIM_REDUCES(PairReduceSum, PairReduceElem, PairReduce::SUM)
NPUSIM_ON_MASKS(MaskAnd, "mask_and")
NPUSIM_ON_MASKS(MaskOr, "mask_or")
NPUSIM_ON_MASKS(MaskXor, "mask_xor")
NPUSIM_ON_MASKS(MaskSel, "select")

inline void MaskNot(MaskReg& dst, const MaskReg& src, const MaskReg& mask, npusim::Site site = {}) {
  Not(dst, src, mask, site);
}

template <HighLowPart part = HighLowPart::LOWEST>
void MaskPack(MaskReg& dst, const MaskReg& src, npusim::Site site = {}) {
  Pack<part>(dst, src, site);
}

template <HighLowPart part = HighLowPart::LOWEST>
void MaskUnPack(MaskReg& dst, const MaskReg& src, npusim::Site site = {}) {
  UnPack<part>(dst, src, site);
}

template <class T>
void DataCopyUnAlignPre(UnalignRegForLoad& spare, T* src, AddrReg offset = {}) {
  LoadUnAlignPre(spare, src, offset);
}

template <class T, PostLiteral post = PostLiteral::POST_MODE_UPDATE, class... Rest>
void DataCopyUnAlignPost(T*& dst, UnalignRegForStore& spare, Rest... rest) {
  StoreUnAlignPost(dst, spare, rest...);
}

}  // namespace AscendC::Reg
