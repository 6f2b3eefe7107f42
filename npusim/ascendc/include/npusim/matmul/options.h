// What becomes of each field of a MatmulConfig: it is sent on, warned of or refused.
#pragma once

#include "kernel_operator.h"
#include "npusim/matmul/config.h"

namespace npusim::matmul {

// A bit for each member of `Option` in requests.py.
constexpr int64_t options_of(const MatmulConfig& it, bool is_constant, bool c_is_in_ub,
                             bool is_sparse) {
  const bool options[] = {
      it.doMultiDataLoad || it.doSpecialMDL,
      it.enUnitFlag,
      it.doMTE2Preload != 0,
      it.enableKdimReorderLoad,
      it.intrinsicsCheck,
      it.isPartialOutput,
      it.isEnableChannelSplit,
      it.enableRelu,
      it.isBiasBatch,
      it.enableMixDualMaster,
      it.doIBShareNorm,
      it.scheduleType == ScheduleType::OUTER_PRODUCT,
      is_constant,
      c_is_in_ub,
      is_sparse,
  };
  int64_t bits = 0;
  for (int at = 0; at < static_cast<int>(sizeof options); ++at)
    bits |= static_cast<int64_t>(options[at]) << at;
  return bits;
}

inline void review(const MatmulConfig& it, bool stores_by_callback, Site site) {
  if (it.intraBlockPartSum) lack("Matmul's intraBlockPartSum", site);
  if (stores_by_callback) lack("Matmul's DataCopyOut callback", site);
  const auto only_time = [&](bool is_set, const char* name) {
    if (is_set) tell("Matmul::Without", site, {text(name)});
  };
  only_time(it.enVecND2NZ, "enVecND2NZ");
  only_time(it.enableL1CacheUB, "enableL1CacheUB");
  only_time(it.enableDoubleCache, "enableDoubleCache");
  only_time(it.enableStaticPadZeros, "enableStaticPadZeros");
  only_time(it.isA2B2Shared, "isA2B2Shared");
  only_time(it.isCO1Shared, "isCO1Shared");
  only_time(it.enableL1BankConflictOptimise, "enableL1BankConflictOptimise");
  only_time(it.scheduleType == ScheduleType::OUTER_PRODUCT, "ScheduleType::OUTER_PRODUCT");
  only_time(it.doSpecialMDL, "SpecialMDL, which is timed as MDL");
  only_time(it.doBasicBlock || it.doSpecialBasicBlock, "BasicBlock, which is timed as Norm");
  only_time(it.batchMode > BatchMode::BATCH_LESS_THAN_L1, "its batchMode");
  only_time(!it.enableInit, "the gain from turning off enableInit");
}

// A configuration can compile the code of a call out.
inline void expect_enabled(bool is_enabled, const char* option, Site site) {
  if (!is_enabled) tell("Matmul::Disabled", site, {text(option)});
}

inline void expect_mode(const MatmulConfig& it, IterateMode mode, Site site) {
  expect_enabled((it.iterateMode & mode) != 0, "iterateMode", site);
}

inline void impose(TCubeTiling& /*tiling*/, const MatmulConfig& /*config*/) {}
inline void impose(TCubeTiling& tiling, const MatmulApiStaticTiling& constant) {
  using T = TCubeTiling;
  for (const auto field : {&T::singleCoreM, &T::singleCoreN, &T::singleCoreK, &T::baseM, &T::baseN,
                           &T::baseK, &T::depthA1, &T::depthB1, &T::stepM, &T::stepN, &T::stepKa,
                           &T::stepKb, &T::dbL0A, &T::dbL0B, &T::dbL0C}) {
    if (constant.*field > 0) tiling.*field = constant.*field;
  }
  tiling.isBias = constant.isBias;
  if (constant.iterateOrder >= 0) tiling.iterateOrder = constant.iterateOrder;
  if (tiling.M > 0) return;
  tiling.M = tiling.singleCoreM, tiling.N = tiling.singleCoreN;
  tiling.Ka = tiling.Kb = tiling.singleCoreK;
}

}  // namespace npusim::matmul
