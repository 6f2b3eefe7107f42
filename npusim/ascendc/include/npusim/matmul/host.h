// The classes with which host code makes a TCubeTiling.
#pragma once

#include <iostream>  // The vendor's header brings it, and sources rely on that.

#include "graph/types.h"
#include "npusim/matmul/planning.h"
#include "tiling/platform/platform_ascendc.h"

namespace matmul_tiling {

#define NPUSIM_DTYPE(name, number, bits, Type) DT_##name = number,
enum class DataType : int32_t { NPUSIM_DTYPES(NPUSIM_DTYPE) DT_MAX, DT_BFLOAT16 = DT_BF16 };
#undef NPUSIM_DTYPE

enum class TPosition : int32_t {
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
  MAX,
};
enum class CubeFormat : int32_t {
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
enum class MatrixTraverse : int32_t { NOSET, FIRSTM, FIRSTN };
enum class MatrixMadType : int32_t { NORMAL, HF32, MXMODE };
enum class DequantType : int32_t { SCALAR, TENSOR };
enum class ScheduleType : int32_t { INNER_PRODUCT, OUTER_PRODUCT, N_BUFFER_33 };

struct PlatformInfo {
  platform_ascendc::SocVersion socVersion = platform_ascendc::SocVersion::RESERVED_VERSION;
  uint64_t l1Size = 0;
  uint64_t l0CSize = 0;
  uint64_t ubSize = 0;
  uint64_t l0ASize = 0;
  uint64_t l0BSize = 0;
};

struct MatmulConfigParams {
  int32_t mmConfigType;
  bool enableL1CacheUB;
  ScheduleType scheduleType;
  MatrixTraverse traverse;
  bool enVecND2NZ;

  MatmulConfigParams(int32_t type = 1, bool cachesUb = false,
                     ScheduleType schedule = ScheduleType::INNER_PRODUCT,
                     MatrixTraverse order = MatrixTraverse::NOSET, bool byVector = false)
      : mmConfigType(type),
        enableL1CacheUB(cachesUb),
        scheduleType(schedule),
        traverse(order),
        enVecND2NZ(byVector) {}
};

struct SysTilingTempBufSize {
  int32_t ubSize = 0;
  int32_t l1Size = 0;
  int32_t l0cSize = 0;
};

// A setter gives 0, or -1 for what it cannot take. A length of -1 leaves the choice open.
class MatmulApiTilingBase {
 public:
  MatmulApiTilingBase() : MatmulApiTilingBase(platform_ascendc::PlatformAscendC()) {}
  explicit MatmulApiTilingBase(const platform_ascendc::PlatformAscendC& platform) {
    const auto size = [&](platform_ascendc::CoreMemType type) {
      uint64_t bytes = 0;
      platform.GetCoreMemSize(type, bytes);
      return static_cast<int64_t>(bytes);
    };
    using Memory = platform_ascendc::CoreMemType;
    room_ = {size(Memory::L1), size(Memory::L0_A), size(Memory::L0_B), size(Memory::L0_C)};
    ub_bytes_ = size(Memory::UB);
  }
  explicit MatmulApiTilingBase(const PlatformInfo& platform)
      : room_{static_cast<int64_t>(platform.l1Size), static_cast<int64_t>(platform.l0ASize),
              static_cast<int64_t>(platform.l0BSize), static_cast<int64_t>(platform.l0CSize)},
        ub_bytes_(static_cast<int64_t>(platform.ubSize)) {}

  int32_t SetAType(TPosition position, CubeFormat format, DataType type, bool transposed = false) {
    a_is_in_l1_ = position == TPosition::TSCM;
    a_ = {bits_of(type), transposed == (format == CubeFormat::COLUMN_MAJOR)};
    return 0;
  }
  int32_t SetBType(TPosition position, CubeFormat format, DataType type, bool transposed = false) {
    b_is_in_l1_ = position == TPosition::TSCM;
    b_ = {bits_of(type), transposed != (format == CubeFormat::COLUMN_MAJOR)};
    return 0;
  }
  int32_t SetCType(TPosition position, CubeFormat /*format*/, DataType type) {
    c_bits_ = bits_of(type);
    c_is_in_ub_ = position >= TPosition::CO2 && position <= TPosition::VECCALC;
    return 0;
  }
  int32_t SetBiasType(TPosition /*position*/, CubeFormat /*format*/, DataType type) {
    bias_bits_ = bits_of(type);
    return 0;
  }
  int32_t EnableBias(bool adds = false) { return wanted_.isBias = adds, 0; }
  int32_t SetBias(bool adds = false) { return EnableBias(adds); }
  int32_t SetDequantType(DequantType type) { return has_scales_ = type == DequantType::TENSOR, 0; }

  int32_t SetShape(int32_t m, int32_t n, int32_t k) { return shape_ = {m, n, k}, 0; }
  int32_t SetOrgShape(int32_t m, int32_t n, int32_t k) { return SetOrgShape(m, n, k, k); }
  int32_t SetOrgShape(int32_t m, int32_t n, int32_t ka, int32_t kb) {
    wanted_.M = m, wanted_.N = n, wanted_.Ka = ka, wanted_.Kb = kb;
    return 0;
  }
  int32_t SetSingleShape(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
    return single_ = {m, n, k}, 0;
  }
  int32_t SetFixSplit(int32_t m = -1, int32_t n = -1, int32_t k = -1) {
    if (m == 0 || n == 0 || (m > 0 && m % 16 != 0) || (n > 0 && n % 16 != 0)) return -1;
    wanted_.baseM = m, wanted_.baseN = n, wanted_.baseK = k;
    return 0;
  }
  int32_t SetBufferSpace(int32_t l1 = -1, int32_t l0c = -1, int32_t ub = -1, int32_t table = -1) {
    if (l1 < -1 || l0c < -1 || ub < -1 || table < -1) return -1;
    if (l1 >= 0) room_.l1 = l1;
    if (l0c >= 0) room_.l0c = l0c;
    if (ub >= 0) ub_bytes_ = ub;
    return 0;
  }
  int32_t SetTraverse(MatrixTraverse order) { return traverse_ = order, 0; }
  void SetMatmulConfigParams(const MatmulConfigParams& params) {
    if (params.traverse != MatrixTraverse::NOSET) traverse_ = params.traverse;
  }
  void SetMatmulConfigParams(int32_t type = 1, bool cachesUb = false,
                             ScheduleType schedule = ScheduleType::INNER_PRODUCT,
                             MatrixTraverse order = MatrixTraverse::NOSET, bool byVector = false) {
    SetMatmulConfigParams({type, cachesUb, schedule, order, byVector});
  }

  int32_t SetALayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d) {
    wanted_.ALayoutInfoB = b, wanted_.ALayoutInfoS = s, wanted_.ALayoutInfoN = n;
    wanted_.ALayoutInfoG = g, wanted_.ALayoutInfoD = d;
    return 0;
  }
  int32_t SetBLayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d) {
    wanted_.BLayoutInfoB = b, wanted_.BLayoutInfoS = s, wanted_.BLayoutInfoN = n;
    wanted_.BLayoutInfoG = g, wanted_.BLayoutInfoD = d;
    return 0;
  }
  int32_t SetCLayout(int32_t b, int32_t s, int32_t n, int32_t g, int32_t d) {
    wanted_.CLayoutInfoB = b, wanted_.CLayoutInfoS1 = s, wanted_.CLayoutInfoN = n;
    wanted_.CLayoutInfoG = g, wanted_.CLayoutInfoS2 = d;
    return 0;
  }
  int32_t SetBatchNum(int32_t batches) { return wanted_.BatchNum = batches, 0; }
  int32_t SetBatchInfoForNormal(int32_t ofA, int32_t ofB, int32_t m, int32_t n, int32_t k) {
    SetBatchNum(ofA > ofB ? ofA : ofB);
    SetALayout(ofA, m, 1, 1, k);
    SetBLayout(ofB, n, 1, 1, k);
    return SetCLayout(wanted_.BatchNum, m, 1, 1, n);
  }

  // The kernel's own types say these again.
  static int32_t SetMadType(MatrixMadType /*type*/) { return 0; }
  static int32_t SetSparse(bool /*sparse*/ = false) { return 0; }
  // The manual gives these no effect.
  static int32_t SetDoubleBuffer(bool, bool, bool, bool, bool = true, bool = true) { return 0; }
  static int32_t SetSplitRange(int32_t = -1, int32_t = -1, int32_t = -1, int32_t = -1, int32_t = -1,
                               int32_t = -1) {
    return 0;
  }
  static bool EnableL1BankConflictOptimise() { return false; }

  int32_t GetBaseM() const { return made_.baseM; }
  int32_t GetBaseN() const { return made_.baseN; }
  int32_t GetBaseK() const { return made_.baseK; }

  int64_t GetTiling(TCubeTiling& tiling) {
    using namespace npusim::planning;
    TCubeTiling it = wanted_;
    const auto either = [](int32_t first, int64_t second) {
      return static_cast<int32_t>(first > 0 ? first : second);
    };
    const Sides whole{either(shape_.m, it.M), either(shape_.n, it.N), either(shape_.k, it.Ka)};
    if (whole.m <= 0 || whole.n <= 0 || whole.k <= 0 || a_.bits <= 0 || b_.bits <= 0 ||
        c_bits_ <= 0)
      return -1;
    if (it.baseM > padded(whole.m, a_.side_unit()) || it.baseN > padded(whole.n, b_.unit()))
      return -1;
    it.M = either(it.M, whole.m), it.N = either(it.N, whole.n);
    it.Ka = either(it.Ka, whole.k), it.Kb = either(it.Kb, whole.k);

    const Sides share = best_share(whole);
    if (share.m <= 0) return -1;
    it.singleCoreM = share.m, it.singleCoreN = share.n, it.singleCoreK = share.k;
    grid_ = grid_of(whole, share);
    it.usedCoreNum = grid_.m * grid_.n * grid_.k;
    it.batchM = it.batchN = it.singleBatchM = it.singleBatchN = 1;
    it.iterateOrder = static_cast<int32_t>(traverse_) - 1;

    Room room = room_;
    if (c_is_in_ub_) room.tile = ub_bytes_ / 2 * 8 / c_bits_;  // Half is left for work on it.
    if (!choose_blocks(it, a_, b_, room)) return -1;
    const int64_t column_bits = (it.isBias != 0 ? bias_bits_ : 0) + (has_scales_ ? 64 : 0);
    if (!choose_panels(it, a_, b_, room.l1 - it.baseN * column_bits / 8)) return -1;
    tiling = made_ = it;
    return 0;
  }

 protected:
  struct Sides {
    int32_t m = -1, n = -1, k = -1;
  };

  int32_t cores_ = 1;
  bool cuts_k_ = false;
  Sides align_, longest_, shortest_, grid_;
  TCubeTiling made_;

 private:
  static int64_t bits_of(DataType type) {
    return ge::GetSizeInBytes(8, static_cast<ge::DataType>(type));
  }

  static Sides grid_of(Sides whole, Sides share) {
    const auto count = [](int64_t length, int64_t piece) {
      return static_cast<int32_t>(npusim::planning::pieces(length, piece));
    };
    return {count(whole.m, share.m), count(whole.n, share.n), count(whole.k, share.k)};
  }

  // One core's length, if a side is cut so many times; or -1 if the settings rule that out.
  int32_t cut(int32_t Sides::* side, Sides whole, int64_t parts, int64_t unit) const {
    using namespace npusim::planning;
    if (single_.*side > 0) return parts == 1 ? single_.*side : -1;
    const int64_t even = most(pieces(whole.*side, parts), shortest_.*side);
    const int64_t length = least(whole.*side, padded(even, align_.*side > 0 ? align_.*side : unit));
    return longest_.*side > 0 && length > longest_.*side ? -1 : static_cast<int32_t>(length);
  }

  // One core's multiplying and loading, in elements of C. Rows that start off 128 B load slowly,
  // and a ragged last share needs SetTail, which kernels written for one shape leave out.
  double cost(Sides whole, Sides share) const {
    constexpr double LOADING = 64;
    constexpr double RAGGED = 1.5;
    constexpr double MISALIGNED = 1.25;
    const auto is_off = [](npusim::planning::Factor factor, int64_t length, int64_t extent) {
      return !factor.k_is_inner && length < extent && length * factor.bits % 1024 != 0;
    };
    const bool is_ragged =
        whole.m % share.m != 0 || whole.n % share.n != 0 || whole.k % share.k != 0;
    const bool is_misaligned = is_off(a_, share.m, whole.m) || is_off(b_, share.n, whole.n);
    const double area = static_cast<double>(share.m) * share.n;
    return ((area + LOADING * (0.0 + share.m + share.n)) * share.k + LOADING * area) *
           (is_ragged ? RAGGED : 1) * (is_misaligned ? MISALIGNED : 1);
  }

  // A vector core that takes tiles one by one has it simplest if they form a single column.
  bool is_one_column(Sides share) const {
    return c_is_in_ub_ &&
           share.n <= (wanted_.baseN > 0 ? wanted_.baseN : npusim::planning::LONGEST_SIDE / 2);
  }

  // A matrix that the kernel puts into L1 is there whole, so its side is not cut.
  Sides best_share(Sides whole) const {
    const int64_t m_unit = wanted_.baseM > 0 ? wanted_.baseM : a_.side_unit();
    const int64_t n_unit = wanted_.baseN > 0 ? wanted_.baseN : b_.unit();
    Sides best;
    for (int64_t k = 1; k <= (cuts_k_ ? cores_ : 1); ++k) {
      for (int64_t n = 1; k * n <= (b_is_in_l1_ ? k : cores_); ++n) {
        for (int64_t m = 1; k * n * m <= (a_is_in_l1_ ? k * n : cores_); ++m) {
          const Sides share{cut(&Sides::m, whole, m, m_unit), cut(&Sides::n, whole, n, n_unit),
                            cut(&Sides::k, whole, k, a_.unit())};
          if (share.m > 0 && share.n > 0 && share.k > 0 && is_better(whole, share, best))
            best = share;
        }
      }
    }
    return best;
  }

  // Among equals, the first stays: it has the fewest cuts along K, and then along N.
  bool is_better(Sides whole, Sides share, Sides best) const {
    if (best.m <= 0) return true;
    if (is_too_fine(whole, share)) return false;
    if (is_one_column(share) != is_one_column(best)) return is_one_column(share);
    return cost(whole, share) < cost(whole, best);
  }

  // Whether it takes more cores than there are, as a fixed side can make it do.
  bool is_too_fine(Sides whole, Sides share) const {
    const Sides grid = grid_of(whole, share);
    return 1LL * grid.m * grid.n * grid.k > cores_;
  }

  npusim::planning::Room room_{};
  int64_t ub_bytes_ = 0;
  npusim::planning::Factor a_{16, true}, b_{16, false};
  int64_t c_bits_ = 32, bias_bits_ = 32;
  bool a_is_in_l1_ = false, b_is_in_l1_ = false, c_is_in_ub_ = false, has_scales_ = false;
  MatrixTraverse traverse_ = MatrixTraverse::NOSET;
  Sides shape_, single_;
  TCubeTiling wanted_;
};

struct MatmulApiTiling : MatmulApiTilingBase {
  using MatmulApiTilingBase::MatmulApiTilingBase;
};

struct MultiCoreMatmulTiling : MatmulApiTilingBase {
  using MatmulApiTilingBase::MatmulApiTilingBase;

  int32_t SetDim(int32_t cores) { return cores > 0 ? (cores_ = cores, 0) : -1; }
  void EnableMultiCoreSplitK(bool cuts) { cuts_k_ = cuts; }
  void SetSplitK(bool cuts) { cuts_k_ = cuts; }
  int32_t SetAlignSplit(int32_t m, int32_t n, int32_t k) { return align_ = {m, n, k}, 0; }
  int32_t SetSingleRange(int32_t maxM = -1, int32_t maxN = -1, int32_t maxK = -1, int32_t minM = -1,
                         int32_t minN = -1, int32_t minK = -1) {
    longest_ = {maxM, maxN, maxK}, shortest_ = {minM, minN, minK};
    return 0;
  }
  int32_t GetSingleShape(int32_t& m, int32_t& n, int32_t& k) const {
    m = made_.singleCoreM, n = made_.singleCoreN, k = made_.singleCoreK;
    return m > 0 ? 0 : -1;
  }
  int32_t GetCoreNum(int32_t& cores, int32_t& alongM, int32_t& alongN) const {
    cores = made_.usedCoreNum, alongM = grid_.m, alongN = grid_.n;
    return cores > 0 ? 0 : -1;
  }
};

struct BatchMatmulTiling : MatmulApiTilingBase {
  using MatmulApiTilingBase::MatmulApiTilingBase;

  int32_t GetCoreNum(int32_t& cores, int32_t& alongM, int32_t& alongN, int32_t& batchM,
                     int32_t& batchN) const {
    cores = made_.usedCoreNum, alongM = grid_.m, alongN = grid_.n, batchM = batchN = 1;
    return cores > 0 ? 0 : -1;
  }
};

}  // namespace matmul_tiling

#define NPUSIM_SIZE_QUERY(name)                                                            \
  inline int32_t name(const TCubeTiling& it, matmul_tiling::SysTilingTempBufSize& sizes) { \
    sizes = {it.shareUbSize, it.shareL1Size, it.shareL0CSize};                             \
    return 0;                                                                              \
  }
NPUSIM_SIZE_QUERY(MatmulGetTmpBufSize)
NPUSIM_SIZE_QUERY(MatmulGetTmpBufSizeV2)
NPUSIM_SIZE_QUERY(MultiCoreMatmulGetTmpBufSize)
NPUSIM_SIZE_QUERY(MultiCoreMatmulGetTmpBufSizeV2)
NPUSIM_SIZE_QUERY(BatchMatmulGetTmpBufSize)
NPUSIM_SIZE_QUERY(BatchMatmulGetTmpBufSizeV2)
#undef NPUSIM_SIZE_QUERY
