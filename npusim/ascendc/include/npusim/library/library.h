// The high-level library, as the vendor's manual describes it.
#pragma once

#include "npusim/api/composites.h"
#include "npusim/library/generated.h"
#include "npusim/library/norm_parameters.h"
#include "npusim/library/parameters.h"
#include "npusim/library/quantisation_parameters.h"
#include "npusim/library/softmax_parameters.h"
#include "npusim/library/sorting.h"

// The manual has most calls twice, with a sharedTmpBuffer and without.
#define NPUSIM_SCRATCH_PARAMETER const LocalTensor<uint8_t>&scratch,
#define NPUSIM_SCRATCH npusim::scratch(scratch)
#include "npusim/library/twice.h"
#undef NPUSIM_SCRATCH_PARAMETER
#undef NPUSIM_SCRATCH

#define NPUSIM_SCRATCH_PARAMETER
#define NPUSIM_SCRATCH npusim::FreeUb()
#include "npusim/library/twice.h"  // NOLINT(readability-duplicate-include)
#undef NPUSIM_SCRATCH_PARAMETER
#undef NPUSIM_SCRATCH

namespace AscendC {

template <class T>
void Arange(const LocalTensor<T>& dst, npusim::Given<T> first, npusim::Given<T> step, int64_t count,
            npusim::Site site = {}) {
  npusim::library("arange", site, npusim::lanes(dst, count), first, step);
}

template <class T>
void ArithProgression(const LocalTensor<T>& dst, npusim::Given<T> first, npusim::Given<T> step,
                      int64_t count, npusim::Site site = {}) {
  Arange(dst, first, step, count, site);
}

template <class T, int rank = -1, uint32_t* dstLengths = nullptr, uint32_t* srcLengths = nullptr>
void GetBroadcastTilingInfo(uint32_t axes, const uint32_t* /*dstShape*/,
                            const uint32_t* /*srcShape*/, bool srcInnerPad, BroadcastTiling& tiling,
                            npusim::Site site = {}) {
  if (srcInnerPad) npusim::lack("Broadcast with srcInnerPad", site);
  tiling.rank = axes;
}

template <class T, int rank = -1, uint32_t* dstLengths = nullptr, uint32_t* srcLengths = nullptr,
          bool srcInnerPad = false>
void Broadcast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* dstShape,
               const uint32_t* srcShape, const BroadcastTiling* tiling, npusim::Site site = {}) {
  if (srcInnerPad) npusim::lack("Broadcast with srcInnerPad", site);
  if (tiling->rank < 1 || tiling->rank > npusim::View::MOST_AXES) {
    npusim::fail(site, "range", "Broadcast takes 1 to 9 axes", "call GetBroadcastTilingInfo first");
  }
  npusim::library("broadcast", site, npusim::dense(dst, tiling->rank, dstShape),
                  npusim::dense(src, tiling->rank, srcShape));
}

template <uint16_t rounds = 7, class T>
void PhiloxRandom(const LocalTensor<T>& dst, const PhiloxKey& key, const PhiloxCounter& counter,
                  const PhiloxRandomParams& shape, npusim::Site site = {}) {
  static_assert(rounds == 7 || rounds == 10, "PhiloxRandom takes 7 or 10 rounds");
  npusim::library("philox_random", site, npusim::shaped(dst, {shape.row, shape.column}), key[0],
                  key[1], counter[0], counter[1], counter[2], counter[3],
                  npusim::Option{"rounds", rounds}, npusim::Option{"stride", shape.stride});
}

template <uint16_t rounds = 7, class T>
void PhiloxRandom(const LocalTensor<T>& dst, const PhiloxKey& key, const PhiloxCounter& counter,
                  uint32_t count, npusim::Site site = {}) {
  PhiloxRandom<rounds>(dst, key, counter, PhiloxRandomParams{count, 1, count}, site);
}

template <class T, class Stat, bool isDataFormatNZ = false, uint8_t stepSizeMode = 0>
bool AdjustSoftMaxRes(const LocalTensor<T>& shares, const LocalTensor<Stat>& maxima, uint32_t from,
                      npusim::Given<T> to, const SoftMaxShapeInfo& shape, npusim::Site site = {}) {
  const npusim::Rows rows{shape.srcM, shape.srcK, shape.oriSrcK, stepSizeMode != 0};
  Stat sought;
  __builtin_memcpy(&sought, &from, sizeof sought);
  npusim::library("adjust_softmax", site, rows.whole(shares), rows.each(maxima), sought, to,
                  npusim::Option{"nz", isDataFormatNZ});
  return npusim::inquire("kept", site, {1}) != 0;
}

}  // namespace AscendC
