// Reductions along one axis, running sums, the largest elements, and sorts of plain elements.
#ifdef NPUSIM_SCRATCH

namespace AscendC {

#define NPUSIM_REDUCE(Name, function)                                                          \
  template <class T, class Axes, bool isReuseSource = false>                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src,                              \
            NPUSIM_SCRATCH_PARAMETER const uint32_t shape[], bool srcInnerPad,                 \
            npusim::Site site = {}) {                                                          \
    const int64_t pitch = srcInnerPad ? npusim::padded<T>(shape[1]) : shape[1];                \
    npusim::library(function, site, NPUSIM_SCRATCH, npusim::lanes(dst, shape[1 - Axes::AXIS]), \
                    npusim::matrix(src, shape[0], shape[1], pitch),                            \
                    npusim::Option{"axis", Axes::AXIS}, npusim::Spoil{isReuseSource});         \
  }
NPUSIM_REDUCE(ReduceSum, "reduce_sum")
NPUSIM_REDUCE(ReduceMean, "reduce_mean")
NPUSIM_REDUCE(ReduceProd, "reduce_prod")
NPUSIM_REDUCE(ReduceMax, "reduce_max")
NPUSIM_REDUCE(ReduceMin, "reduce_min")
NPUSIM_REDUCE(ReduceAny, "reduce_any")
NPUSIM_REDUCE(ReduceAll, "reduce_all")
#undef NPUSIM_REDUCE

template <class T, int32_t reduceDim = -1, bool isReuseSource = false, bool isBasicBlock = false>
void Sum(const LocalTensor<T>& dst, const LocalTensor<T>& src,
         NPUSIM_SCRATCH_PARAMETER const SumParams& shape, npusim::Site site = {}) {
  npusim::library("sum", site, NPUSIM_SCRATCH, npusim::lanes(dst, shape.outter),
                  npusim::matrix(src, shape.outter, shape.n, shape.inner));
}

template <class T, class Total = T, bool isReuseSource = false, bool isBasicBlock = false,
          int32_t reduceDim = -1>
void Mean(const LocalTensor<T>& dst, const LocalTensor<T>& src,
          NPUSIM_SCRATCH_PARAMETER const MeanParams& shape, npusim::Site site = {}) {
  npusim::library("mean", site, NPUSIM_SCRATCH, npusim::lanes(dst, shape.outter),
                  npusim::matrix(src, shape.outter, shape.n, shape.inner),
                  npusim::Option{"widens", sizeof(Total) > sizeof(T)});
}

template <class T, bool isReuseSource = false>
void ReduceXorSum(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
                  NPUSIM_SCRATCH_PARAMETER int64_t count, npusim::Site site = {}) {
  npusim::library("reduce_xor_sum", site, NPUSIM_SCRATCH, npusim::lanes(dst, 1),
                  npusim::lanes(src0, count), npusim::lanes(src1, count));
}

template <class T, const CumSumConfig& config = defaultCumSumConfig>
void CumSum(const LocalTensor<T>& dst, const LocalTensor<T>& lastRow, const LocalTensor<T>& src,
            NPUSIM_SCRATCH_PARAMETER const CumSumInfo& shape, npusim::Site site = {}) {
  const bool by_halves = config.algorithm == CumSumAlgorithm::CUMSUM_ALGORITHM_SKLANSKY;
  npusim::library("cumsum", site, NPUSIM_SCRATCH, npusim::shaped(dst, {shape.outter, shape.inner}),
                  npusim::lanes(lastRow, shape.inner).only_if(config.outputLastRow),
                  npusim::shaped(src, {shape.outter, shape.inner}),
                  npusim::Option{"axis", config.isLastAxis},
                  npusim::Unused{"CUMSUM_ALGORITHM_SKLANSKY", by_halves});
}

template <class T, bool isInitIndex = false, bool isHasfinish = false, bool isReuseSrc = false,
          TopKMode mode = TopKMode::TOPK_NORMAL, const TopKConfig& config = defaultTopKConfig>
void TopK(const LocalTensor<T>& values, const LocalTensor<int32_t>& indices,
          const LocalTensor<T>& src, const LocalTensor<int32_t>& srcIndices,
          const LocalTensor<bool>& finished, NPUSIM_SCRATCH_PARAMETER int32_t k,
          const TopkTiling& /*tiling*/, const TopKInfo& shape, bool isLargest = true,
          npusim::Site site = {}) {
  if (k < 1 || k > shape.n || shape.n > shape.inner || shape.inner % 32 != 0) {
    npusim::fail(site, "range", "TopK needs 1 <= k <= n <= inner, and inner a multiple of 32");
  }
  const bool is_small = mode == TopKMode::TOPK_NSMALL;
  if (config.order != TopKOrder::UNSET) isLargest = config.order == TopKOrder::LARGEST;
  npusim::library(
      "top_k", site, NPUSIM_SCRATCH,
      npusim::matrix(values, shape.outter, k, is_small ? k : npusim::padded<T>(k)),
      npusim::matrix(indices, shape.outter, k, is_small ? k : npusim::padded<int32_t>(k)),
      npusim::shaped(src, {shape.outter, shape.inner}),
      npusim::shaped(srcIndices, {is_small ? shape.outter : 1, shape.inner}).only_if(isInitIndex),
      npusim::lanes(finished, shape.outter).only_if(isHasfinish),
      npusim::Option{"largest", isLargest}, npusim::Option{"invalid_index", shape.n},
      npusim::Unused{"RADIX_SELECT", config.algo == TopKAlgo::RADIX_SELECT});
}

template <class T, class Index, bool isReuseSource = false,
          const SortConfig& config = DEFAULT_SORT_CONFIG>
void Sort(const LocalTensor<T>& dst, const LocalTensor<Index>& dstIndices,
          const LocalTensor<T>& src, const LocalTensor<Index>& srcIndices,
          NPUSIM_SCRATCH_PARAMETER int64_t count, npusim::Site site = {}) {
  npusim::sort_elements(site, config, NPUSIM_SCRATCH, npusim::lanes(dst, count),
                        npusim::lanes(dstIndices, count), npusim::lanes(src, count),
                        npusim::lanes(srcIndices, count));
}

template <class T, bool isReuseSource = false, const SortConfig& config = DEFAULT_SORT_CONFIG>
void Sort(const LocalTensor<T>& dst, const LocalTensor<uint32_t>& dstIndices,
          const LocalTensor<T>& src, NPUSIM_SCRATCH_PARAMETER int64_t count,
          npusim::Site site = {}) {
  npusim::sort_elements(site, config, NPUSIM_SCRATCH, npusim::lanes(dst, count),
                        npusim::lanes(dstIndices, count), npusim::lanes(src, count),
                        npusim::Nothing());
}

template <class T, bool isReuseSource = false, const SortConfig& config = DEFAULT_SORT_CONFIG>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& src,
          NPUSIM_SCRATCH_PARAMETER int64_t count, npusim::Site site = {}) {
  npusim::sort_elements(site, config, NPUSIM_SCRATCH, npusim::lanes(dst, count), npusim::Nothing(),
                        npusim::lanes(src, count), npusim::Nothing());
}

}  // namespace AscendC

#endif
