// The template arguments of a Matmul object.
#pragma once

#include "npusim/api/tensors.h"
#include "npusim/matmul/planning.h"

// decoding/matmul/requests.py has the same numbers for these two.
enum class CubeFormat : uint8_t {
  ND,
  NZ,
  ZN,
  ZZ,
  NN,
  ND_ALIGN,
  SCALAR,
  VECTOR,
  ROW_MAJOR = ND,
  COLUMN_MAJOR = 8
};
enum class LayoutMode : uint8_t { NONE, BSNGD, SBNGD, BNGS1S2, NORMAL };

enum class BatchMode : uint8_t {
  NONE,
  BATCH_LESS_THAN_L1,
  BATCH_LARGE_THAN_L1,
  SINGLE_LARGE_THAN_L1
};
enum class BatchOutMode : uint8_t { SINGLE_BATCH, MULTI_BATCH, DYNAMIC };
enum class IterateOrder : uint8_t { ORDER_M, ORDER_N, UNDEF };
enum class ScheduleType : uint8_t { INNER_PRODUCT, OUTER_PRODUCT };
enum class MatmulConfigMode : uint8_t {
  CONFIG_NORM,
  CONFIG_MDL,
  CONFIG_SPECIALMDL,
  CONFIG_IBSHARE
};
enum IterateMode : uint8_t {
  ITERATE_MODE_NORMAL = 1,
  ITERATE_MODE_ALL = 2,
  ITERATE_MODE_BATCH = 4,
  ITERATE_MODE_N_BATCH = 8,
  ITERATE_MODE_DEFAULT = 0xFF,
};

// In the manual's order, since sources fill it from braces.
struct MatmulConfig {
  bool doNorm = false;
  bool doBasicBlock = false;
  bool doMultiDataLoad = false;
  uint32_t basicM = 0;
  uint32_t basicN = 0;
  uint32_t basicK = 0;
  bool intrinsicsCheck = false;
  bool isNBatch = false;
  bool enVecND2NZ = false;
  bool doSpecialBasicBlock = false;
  uint32_t doMTE2Preload = 0;
  uint32_t singleCoreM = 0;
  uint32_t singleCoreN = 0;
  uint32_t singleCoreK = 0;
  uint32_t stepM = 0;
  uint32_t stepN = 0;
  uint32_t baseMN = 0;
  uint32_t singleCoreMN = 0;
  bool enUnitFlag = true;
  bool isPerTensor = false;
  bool hasAntiQuantOffset = false;
  bool doIBShareNorm = false;
  bool doSpecialMDL = false;
  bool enableInit = true;
  BatchMode batchMode = BatchMode::NONE;
  bool enableEnd = true;
  bool enableGetTensorC = true;
  bool enableSetOrgShape = true;
  bool enableSetBias = true;
  bool enableSetTail = true;
  bool enableQuantVector = true;
  bool enableSetDefineData = true;
  uint8_t iterateMode = ITERATE_MODE_DEFAULT;
  bool enableReuse = true;
  bool enableUBReuse = true;
  bool enableL1CacheUB = false;
  bool intraBlockPartSum = false;
  IterateOrder iterateOrder = IterateOrder::UNDEF;
  ScheduleType scheduleType = ScheduleType::INNER_PRODUCT;
  bool enableDoubleCache = false;
  bool isBiasBatch = true;
  bool enableStaticPadZeros = false;
  bool isPartialOutput = false;
  bool enableMixDualMaster = false;
  bool isA2B2Shared = false;
  bool isEnableChannelSplit = false;
  bool enableKdimReorderLoad = false;
  bool isCO1Shared = false;
  uint32_t sharedCO1BufferSize = 64 * 1024;
  BatchOutMode bmmOutMode = BatchOutMode::SINGLE_BATCH;
  bool enableL1BankConflictOptimise = false;
  bool enableRelu = false;
};

struct MatmulShapeParams {
  uint32_t singleCoreM, singleCoreN, singleCoreK, basicM, basicN, basicK;

  constexpr void npusim_apply(MatmulConfig& to) const {
    to.singleCoreM = singleCoreM, to.singleCoreN = singleCoreN, to.singleCoreK = singleCoreK;
    to.basicM = basicM, to.basicN = basicN, to.basicK = basicK;
  }
};

struct MatmulQuantParams {
  bool isPerTensor, hasAntiQuantOffset;

  constexpr void npusim_apply(MatmulConfig& to) const {
    to.isPerTensor = isPerTensor, to.hasAntiQuantOffset = hasAntiQuantOffset;
  }
};

struct MatmulBatchParams {
  bool isNBatch = false;
  BatchMode batchMode = BatchMode::NONE;
  bool isBiasBatch = true;
  BatchOutMode bmmOutMode = BatchOutMode::SINGLE_BATCH;

  constexpr void npusim_apply(MatmulConfig& to) const {
    to.isNBatch = isNBatch, to.batchMode = batchMode;
    to.isBiasBatch = isBiasBatch, to.bmmOutMode = bmmOutMode;
  }
};

struct MatmulFuncParams {
  bool intrinsicsLimit = false;
  bool enVecND2NZ = false;
  bool enableDoubleCache = false;
  bool enableL1CacheUB = false;
  uint32_t doMTE2Preload = 0;
  IterateOrder iterateOrder = IterateOrder::UNDEF;
  ScheduleType scheduleType = ScheduleType::INNER_PRODUCT;
  bool enableReuse = true;
  bool enableUBReuse = true;
  bool isPartialOutput = false;
  bool isA2B2Shared = false;
  bool isEnableChannelSplit = false;
  bool enableKdimReorderLoad = false;
  bool enableL1BankConflictOptimise = false;

  constexpr void npusim_apply(MatmulConfig& to) const {
    to.intrinsicsCheck = intrinsicsLimit, to.enVecND2NZ = enVecND2NZ;
    to.enableDoubleCache = enableDoubleCache, to.enableL1CacheUB = enableL1CacheUB;
    to.doMTE2Preload = doMTE2Preload, to.iterateOrder = iterateOrder;
    to.scheduleType = scheduleType, to.enableReuse = enableReuse, to.enableUBReuse = enableUBReuse;
    to.isPartialOutput = isPartialOutput, to.isA2B2Shared = isA2B2Shared;
    to.isEnableChannelSplit = isEnableChannelSplit;
    to.enableKdimReorderLoad = enableKdimReorderLoad;
    to.enableL1BankConflictOptimise = enableL1BankConflictOptimise;
  }
};

constexpr MatmulConfig GetNormalConfig(bool longRows = false, bool batches = false,
                                       bool byVector = false,
                                       BatchMode mode = BatchMode::BATCH_LESS_THAN_L1,
                                       bool reuses = true, IterateOrder order = IterateOrder::UNDEF,
                                       ScheduleType schedule = ScheduleType::INNER_PRODUCT,
                                       bool unitFlag = true, bool dualMaster = false,
                                       BatchOutMode outMode = BatchOutMode::SINGLE_BATCH) {
  MatmulConfig it;
  it.doNorm = true, it.intrinsicsCheck = longRows, it.isNBatch = batches, it.enVecND2NZ = byVector;
  it.batchMode = mode, it.enableReuse = reuses, it.iterateOrder = order, it.scheduleType = schedule;
  it.enUnitFlag = unitFlag, it.enableMixDualMaster = dualMaster, it.bmmOutMode = outMode;
  return it;
}

constexpr MatmulConfig GetMDLConfig(bool longRows = false, bool batches = false,
                                    uint32_t preload = 0, bool byVector = false,
                                    bool perTensor = false, bool hasOffset = false,
                                    bool unitFlag = false, bool reuses = true, bool reusesUb = true,
                                    bool cachesUb = false, bool dualMaster = false,
                                    bool reordersK = false) {
  MatmulConfig it;
  it.doMultiDataLoad = true, it.intrinsicsCheck = longRows, it.isNBatch = batches;
  it.doMTE2Preload = preload, it.enVecND2NZ = byVector, it.isPerTensor = perTensor;
  it.hasAntiQuantOffset = hasOffset, it.enUnitFlag = unitFlag, it.enableReuse = reuses;
  it.enableUBReuse = reusesUb, it.enableL1CacheUB = cachesUb, it.enableMixDualMaster = dualMaster;
  it.enableKdimReorderLoad = reordersK;
  return it;
}

constexpr MatmulConfig GetSpecialMDLConfig(bool longRows = false, bool batches = false,
                                           uint32_t preload = 0, bool byVector = false,
                                           bool perTensor = false, bool hasOffset = false) {
  MatmulConfig it = GetMDLConfig(longRows, batches, preload, byVector, perTensor, hasOffset);
  it.doMultiDataLoad = false, it.doSpecialMDL = true;
  return it;
}

constexpr MatmulConfig GetIBShareNormConfig(bool longRows = false, bool batches = false,
                                            bool byVector = false,
                                            BatchMode mode = BatchMode::BATCH_LESS_THAN_L1,
                                            bool cachesTwo = false, bool unitFlag = true) {
  MatmulConfig it = GetNormalConfig(longRows, batches, byVector, mode);
  it.doNorm = false, it.doIBShareNorm = true;
  it.enableDoubleCache = cachesTwo, it.enUnitFlag = unitFlag;
  return it;
}

constexpr MatmulConfig GetBasicConfig(uint32_t m, uint32_t n, uint32_t k, bool longRows = false,
                                      bool batches = false,
                                      BatchMode mode = BatchMode::BATCH_LESS_THAN_L1) {
  MatmulConfig it = GetNormalConfig(longRows, batches, false, mode);
  it.doNorm = it.enUnitFlag = false, it.doBasicBlock = true;
  it.basicM = m, it.basicN = n, it.basicK = k;
  return it;
}

inline constexpr MatmulConfig CFG_NORM = GetNormalConfig();
inline constexpr MatmulConfig CFG_MDL = GetMDLConfig();
inline constexpr MatmulConfig CFG_IBSHARE_NORM = GetIBShareNormConfig();
inline constexpr MatmulConfig MM_CFG_BB = GetBasicConfig(128, 128, 128);

template <MatmulConfigMode mode, class... Params>
constexpr MatmulConfig GetMMConfig(const Params&... params) {
  constexpr MatmulConfig TEMPLATES[] = {CFG_NORM, CFG_MDL, GetSpecialMDLConfig(), CFG_IBSHARE_NORM};
  MatmulConfig it = TEMPLATES[static_cast<int>(mode)];
  (params.npusim_apply(it), ...);
  return it;
}

// The fields that are above 0 take the place of those that the object is given as it runs.
struct MatmulApiStaticTiling : TCubeTiling {
  MatmulConfig cfg = CFG_NORM;
};

namespace AscendC {

using ::BatchMode, ::BatchOutMode, ::CubeFormat, ::IterateMode, ::IterateOrder, ::LayoutMode,
    ::ScheduleType;
using ::CFG_IBSHARE_NORM, ::CFG_MDL, ::CFG_NORM, ::MM_CFG_BB;
using ::GetBasicConfig, ::GetIBShareNormConfig, ::GetMDLConfig, ::GetMMConfig, ::GetNormalConfig,
    ::GetSpecialMDLConfig;
using ::MatmulApiStaticTiling, ::MatmulBatchParams, ::MatmulConfig, ::MatmulConfigMode,
    ::MatmulFuncParams, ::MatmulQuantParams, ::MatmulShapeParams;

template <TPosition position, CubeFormat order, class Element, bool transposed = false,
          LayoutMode batches = LayoutMode::NONE, bool shared = false,
          TPosition source = TPosition::GM>
struct MatmulType {
  using T = Element;
  static constexpr TPosition pos = position;
  static constexpr CubeFormat format = order;
  static constexpr bool isTrans = transposed;
  static constexpr LayoutMode layout = batches;
  static constexpr bool ibShare = shared;
  static constexpr TPosition srcPos = source;
  static constexpr bool NPUSIM_IS_SPARSE = false;
};

template <TPosition position, TPosition indices, CubeFormat order, class Element,
          bool transposed = false, LayoutMode batches = LayoutMode::NONE, bool shared = false>
struct SparseMatmulType : MatmulType<position, order, Element, transposed, batches, shared> {
  static constexpr TPosition indexPosition = indices;
  static constexpr bool NPUSIM_IS_SPARSE = true;
};

template <class T>
struct GetMmDstType {
  using Type =
      std::conditional_t<std::is_same_v<T, int8_t> || std::is_same_v<T, int4b_t>, int32_t, float>;
};

using CopyOutCallBack = void (*)(const void*, const LocalTensor<int8_t>&, const void*, uint64_t,
                                 uint64_t);
using CopyInCallBack = void (*)(const LocalTensor<int8_t>&, const void*, int, int, int, int,
                                uint64_t, uint64_t);

template <CopyOutCallBack store = nullptr, CopyInCallBack loadA = nullptr,
          CopyInCallBack loadB = nullptr>
struct MatmulCallBackFunc {
  static constexpr CopyOutCallBack DataCopyOutPtr = store;
  static constexpr CopyInCallBack CopyA1Ptr = loadA;
  static constexpr CopyInCallBack CopyB1Ptr = loadB;
};

namespace Impl {

constexpr int32_t QUEUE_DEPTH = 1;
// A constant tiling cannot ask the chip. These are the manual's sizes for each architecture.
constexpr int32_t L1_SIZE = 512 * 1024;
constexpr int32_t L0_SIZE = 64 * 1024;
constexpr int32_t L0C_SIZE = (npusim::IS_3510 ? 256 : 128) * 1024;

namespace Detail {

// decoding/matmul/requests.py has the same numbers.
#define NPUSIM_POLICY(name, number)              \
  template <const auto& config, class...>        \
  struct name {                                  \
    static constexpr int NPUSIM_NUMBER = number; \
  };
NPUSIM_POLICY(MatmulPolicy, 0)
NPUSIM_POLICY(TrianUpperMatmulPolicy, 1)
NPUSIM_POLICY(TrianLowerMatmulPolicy, 2)
NPUSIM_POLICY(NBuffer33MatmulPolicy, 3)
NPUSIM_POLICY(SplitMMatmulPolicy, 4)
NPUSIM_POLICY(SplitNMatmulPolicy, 5)
#undef NPUSIM_POLICY

}  // namespace Detail
}  // namespace Impl

constexpr MatmulConfig ToMatmulConfig(const MatmulConfig& config) { return config; }
constexpr MatmulConfig ToMatmulConfig(const MatmulApiStaticTiling& tiling) { return tiling.cfg; }

template <class A, class B, class C, class Bias>
constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& config,
                                                   int32_t l1Bytes = Impl::L1_SIZE) {
  MatmulApiStaticTiling it;
  it.cfg = config;
  const auto length = [](uint32_t given) { return static_cast<int32_t>(given); };
  // Without a core's share, the panels are those of a large one.
  constexpr int32_t LARGE = 1 << 16;
  const bool has_shape =
      config.singleCoreM != 0 && config.singleCoreN != 0 && config.singleCoreK != 0;
  it.singleCoreM = has_shape ? length(config.singleCoreM) : LARGE;
  it.singleCoreN = has_shape ? length(config.singleCoreN) : LARGE;
  it.singleCoreK = has_shape ? length(config.singleCoreK) : LARGE;
  it.baseM = length(config.basicM), it.baseN = length(config.basicN),
  it.baseK = length(config.basicK);
  it.isBias = config.enableSetBias;
  it.iterateOrder =
      config.iterateOrder == IterateOrder::UNDEF ? -1 : static_cast<int32_t>(config.iterateOrder);
  const npusim::planning::Factor a{npusim::BITS<typename A::T>, !A::isTrans};
  const npusim::planning::Factor b{npusim::BITS<typename B::T>, B::isTrans};
  choose_blocks(it, a, b, {l1Bytes, Impl::L0_SIZE, Impl::L0_SIZE, Impl::L0C_SIZE});
  choose_panels(it, a, b, l1Bytes - it.isBias * it.baseN * npusim::bytes_of<typename Bias::T>(1));
  if (!has_shape) it.singleCoreM = it.singleCoreN = it.singleCoreK = -1;
  return it;
}

}  // namespace AscendC
