// The SoftMax family. `Data` and `Stat` are deduced, since `T` does not say which types mix.
#ifdef NPUSIM_SCRATCH

namespace AscendC {

template <class T = void, bool isReuseSource = false, bool isBasicBlock = false,
          bool isDataFormatNZ = false, const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG,
          class Data, class Stat>
void SoftMax(const LocalTensor<Data>& dst, const LocalTensor<Stat>& sums,
             const LocalTensor<Stat>& maxima, const LocalTensor<Data>& src,
             NPUSIM_SCRATCH_PARAMETER const SoftMaxTiling& tiling,
             const SoftMaxShapeInfo& shape = {}, npusim::Site site = {}) {
  const npusim::Rows rows = npusim::softmax_rows(src, tiling, shape, site);
  npusim::library("softmax", site, NPUSIM_SCRATCH, rows.whole(dst), rows.whole(src),
                  rows.each(sums), rows.each(maxima), npusim::Option{"columns", rows.used},
                  npusim::Option{"nz", isDataFormatNZ});
}

template <class T, bool isReuseSource = false, bool isBasicBlock = false,
          const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG>
void SoftMax(const LocalTensor<T>& dst, const LocalTensor<T>& src,
             NPUSIM_SCRATCH_PARAMETER const SoftMaxTiling& tiling,
             const SoftMaxShapeInfo& shape = {}, npusim::Site site = {}) {
  const npusim::Rows rows = npusim::softmax_rows(src, tiling, shape, site);
  npusim::library("softmax", site, NPUSIM_SCRATCH, rows.whole(dst), rows.whole(src),
                  npusim::Option{"columns", rows.used});
}

template <class T = void, bool isReuseSource = false, bool isBasicBlock = false,
          bool isDataFormatNZ = false, const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG,
          class Data, class Stat>
void SimpleSoftMax(const LocalTensor<Data>& dst, const LocalTensor<Stat>& sums,
                   const LocalTensor<Stat>& maxima, const LocalTensor<Data>& src,
                   NPUSIM_SCRATCH_PARAMETER const SoftMaxTiling& tiling,
                   const SoftMaxShapeInfo& shape = {}, npusim::Site site = {}) {
  const npusim::Rows rows = npusim::softmax_rows(src, tiling, shape, site);
  npusim::library("simple_softmax", site, NPUSIM_SCRATCH, rows.whole(dst), rows.whole(src),
                  rows.each(sums), rows.each(maxima), npusim::Option{"nz", isDataFormatNZ});
}

template <class T, bool isReuseSource = false, bool isDataFormatNZ = false>
void LogSoftMax(const LocalTensor<T>& dst, const LocalTensor<T>& sums, const LocalTensor<T>& maxima,
                const LocalTensor<T>& src, NPUSIM_SCRATCH_PARAMETER const LogSoftMaxTiling& tiling,
                const SoftMaxShapeInfo& shape = {}, npusim::Site site = {}) {
  const npusim::Rows rows = npusim::softmax_rows(src, tiling, shape, site);
  npusim::library("log_softmax", site, NPUSIM_SCRATCH, rows.whole(dst), rows.each(sums),
                  rows.each(maxima), rows.whole(src), npusim::Option{"columns", rows.used},
                  npusim::Option{"nz", isDataFormatNZ});
}

template <class T = void, bool isReuseSource = false, bool isBasicBlock = false, class Data,
          class Stat>
void SoftmaxFlash(const LocalTensor<Data>& dst, const LocalTensor<Stat>& sums,
                  const LocalTensor<Stat>& maxima, const LocalTensor<Data>& src,
                  const LocalTensor<Data>& factors, const LocalTensor<Stat>& oldSums,
                  const LocalTensor<Stat>& oldMaxima,
                  NPUSIM_SCRATCH_PARAMETER const SoftMaxTiling& tiling, bool isUpdate = false,
                  const SoftMaxShapeInfo& shape = {}, npusim::Site site = {}) {
  const npusim::Rows rows = npusim::softmax_rows(src, tiling, shape, site);
  npusim::library("softmax_flash", site, NPUSIM_SCRATCH, rows.whole(dst), rows.each(sums),
                  rows.each(maxima), rows.each(factors).only_if(isUpdate), rows.whole(src),
                  rows.each(oldSums).only_if(isUpdate), rows.each(oldMaxima).only_if(isUpdate),
                  npusim::Option{"columns", rows.used});
}

template <class T = void, bool isUpdate = false, bool isReuseSource = false,
          bool isBasicBlock = false, bool isDataFormatNZ = false,
          const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG, class Data, class Stat>
void SoftmaxFlashV2(const LocalTensor<Data>& dst, const LocalTensor<Stat>& sums,
                    const LocalTensor<Stat>& maxima, const LocalTensor<Data>& src,
                    const LocalTensor<Data>& factors, const LocalTensor<Stat>& oldSums,
                    const LocalTensor<Stat>& oldMaxima,
                    NPUSIM_SCRATCH_PARAMETER const SoftMaxTiling& tiling,
                    const SoftMaxShapeInfo& shape = {}, npusim::Site site = {}) {
  npusim::Rows rows = npusim::softmax_rows(src, tiling, shape, site);
  rows.is_packed = config.mode == SoftmaxMode::SOFTMAX_OUTPUT_WITHOUT_BRC;
  npusim::library("softmax_flash_v2", site, NPUSIM_SCRATCH, rows.whole(dst), rows.each(sums),
                  rows.each(maxima), rows.each(factors).only_if(isUpdate), rows.whole(src),
                  rows.each(oldSums).only_if(isUpdate), rows.each(oldMaxima).only_if(isUpdate),
                  npusim::Option{"columns", rows.used}, npusim::Option{"nz", isDataFormatNZ});
}

template <class T, bool isUpdate = false, bool isReuseSource = false, bool isBasicBlock = false,
          bool isDataFormatNZ = false, const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG>
void SoftmaxFlashV2(const LocalTensor<T>& dst, const LocalTensor<T>& ownMaxima,
                    const LocalTensor<T>& sums, const LocalTensor<T>& maxima,
                    const LocalTensor<T>& src, const LocalTensor<T>& factors,
                    const LocalTensor<T>& oldSums, const LocalTensor<T>& oldMaxima,
                    NPUSIM_SCRATCH_PARAMETER const SoftMaxTiling& tiling,
                    const SoftMaxShapeInfo& shape = {}, npusim::Site site = {}) {
  if (config.mode != SoftmaxMode::SOFTMAX_OUTPUT_WITHOUT_BRC) {
    return npusim::warn(site, "operand", "this form of SoftmaxFlashV2 does nothing in this mode",
                        "choose SOFTMAX_OUTPUT_WITHOUT_BRC");
  }
  npusim::Rows rows = npusim::softmax_rows(src, tiling, shape, site);
  rows.is_packed = true;
  npusim::library("softmax_flash_v2", site, NPUSIM_SCRATCH, rows.whole(dst), rows.each(sums),
                  rows.each(maxima), rows.each(factors).only_if(isUpdate),
                  rows.each(ownMaxima).only_if(isUpdate), rows.whole(src),
                  rows.each(oldSums).only_if(isUpdate), rows.each(oldMaxima).only_if(isUpdate),
                  npusim::Option{"columns", rows.used});
}

template <class T, class Stat, bool isUpdate = false, bool isReuseSource = false,
          bool isBasicBlock = false, bool isDataFormatNZ = false,
          const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG>
void SoftmaxFlashV3(const LocalTensor<T>& dst, const LocalTensor<Stat>& means,
                    const LocalTensor<Stat>& sums, const LocalTensor<Stat>& maxima,
                    const LocalTensor<T>& src, const LocalTensor<T>& factors,
                    const LocalTensor<Stat>& oldMeans, const LocalTensor<Stat>& oldSums,
                    const LocalTensor<Stat>& oldMaxima,
                    NPUSIM_SCRATCH_PARAMETER const SoftMaxTiling& /*tiling*/,
                    const SoftMaxParams& params, npusim::Site site = {}) {
  static_assert(sizeof(T) == 2 && sizeof(Stat) == 4, "SoftmaxFlashV3 takes half and float");
  if (params.splitMeanCnt != 8) npusim::fail(site, "range", "splitMeanCnt must be 8");
  const npusim::Rows rows{params.srcM, params.srcK, params.srcK, false};
  npusim::library("softmax_flash_v3", site, NPUSIM_SCRATCH, params.alpha, rows.whole(dst),
                  rows.each(sums), rows.each(maxima), rows.each(means),
                  rows.each(factors).only_if(isUpdate), rows.whole(src),
                  rows.each(oldMeans).only_if(isUpdate), rows.each(oldSums).only_if(isUpdate),
                  rows.each(oldMaxima).only_if(isUpdate),
                  npusim::Option{"turn", isUpdate ? params.loopCnt : 1});
}

template <class T, bool isReuseSource = false, bool isDataFormatNZ = false>
void SoftmaxGrad(const LocalTensor<T>& dst, const LocalTensor<T>& grad, const LocalTensor<T>& src,
                 NPUSIM_SCRATCH_PARAMETER const SoftMaxTiling& tiling, bool isFront = false,
                 const SoftMaxShapeInfo& shape = {}, npusim::Site site = {}) {
  const npusim::Rows rows = npusim::softmax_rows(src, tiling, shape, site);
  npusim::library("softmax_grad", site, NPUSIM_SCRATCH, isFront ? rows.each(dst) : rows.whole(dst),
                  rows.whole(grad), rows.whole(src), npusim::Option{"columns", rows.used},
                  npusim::Option{"front", isFront}, npusim::Option{"nz", isDataFormatNZ});
}

template <class T, bool isBasicBlock = false, bool isDataFormatNZ = false>
void SoftmaxGradFront(const LocalTensor<T>& dst, const LocalTensor<T>& grad,
                      const LocalTensor<T>& src,
                      NPUSIM_SCRATCH_PARAMETER const SoftMaxTiling& tiling,
                      const SoftMaxShapeInfo& shape = {}, npusim::Site site = {}) {
  const npusim::Rows rows = npusim::softmax_rows(src, tiling, shape, site);
  npusim::library("softmax_grad_front", site, NPUSIM_SCRATCH, rows.each(dst), rows.whole(grad),
                  rows.whole(src), npusim::Option{"columns", rows.used}, npusim::Option{"front", 1},
                  npusim::Option{"nz", isDataFormatNZ});
}

}  // namespace AscendC

#endif
