// Norms, their gradients, and Welford's running variance.
#ifdef NPUSIM_SCRATCH

namespace AscendC {

template <class T, bool isBasicBlock = false>
void RmsNorm(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& gamma,
             NPUSIM_SCRATCH_PARAMETER npusim::Given<T> epsilon, const RmsNormTiling& tiling,
             npusim::Site site = {}) {
  const npusim::Rows rows = npusim::layers(tiling, site);
  npusim::library("rms_norm", site, NPUSIM_SCRATCH, rows.whole(dst), rows.whole(src),
                  npusim::lanes(gamma, rows.pitch), epsilon, npusim::Option{"columns", rows.used});
}

template <class T, bool isReuseSource = false>
void LayerNorm(const LocalTensor<T>& dst, const LocalTensor<T>& mean,
               const LocalTensor<T>& variance, const LocalTensor<T>& src,
               const LocalTensor<T>& gamma, const LocalTensor<T>& beta,
               NPUSIM_SCRATCH_PARAMETER npusim::Given<T> epsilon, const LayerNormTiling& tiling,
               npusim::Site site = {}) {
  const npusim::Rows rows = npusim::layers(tiling, site);
  npusim::library("layer_norm", site, NPUSIM_SCRATCH, rows.whole(dst), rows.whole(src),
                  npusim::lanes(gamma, rows.pitch), npusim::lanes(beta, rows.pitch), epsilon,
                  rows.each(mean), rows.each(variance), npusim::Option{"columns", rows.used},
                  npusim::Spoil{isReuseSource});
}

template <class U, class T, bool isReuseSource = false, const LayerNormConfig& config = LNCFG_NORM>
void LayerNorm(const LocalTensor<T>& dst, const LocalTensor<float>& mean,
               const LocalTensor<float>& spread, const LocalTensor<T>& src,
               const LocalTensor<U>& gamma, const LocalTensor<U>& beta, float epsilon,
               NPUSIM_SCRATCH_PARAMETER const LayerNormPara& para,
               const LayerNormSeparateTiling& /*tiling*/, npusim::Site site = {}) {
  if (!config.isOutputRstd) npusim::only_on("LayerNorm without isOutputRstd", site);
  const npusim::View second = npusim::lanes(spread, para.aLength);
  npusim::library("layer_norm", site, NPUSIM_SCRATCH, npusim::unpadded(dst, para),
                  npusim::unpadded(src, para),
                  npusim::lanes(gamma, para.rLength).only_if(!config.isNoGamma),
                  npusim::lanes(beta, para.rLength).only_if(!config.isNoBeta), epsilon,
                  npusim::lanes(mean, para.aLength), second.only_if(!config.isOutputRstd),
                  second.only_if(config.isOutputRstd));
}

template <class U, class T, bool isReuseSource = false, const NormalizeConfig& config = NLCFG_NORM>
void Normalize(const LocalTensor<T>& dst, const LocalTensor<float>& rstd,
               const LocalTensor<float>& mean, const LocalTensor<float>& variance,
               const LocalTensor<T>& src, const LocalTensor<U>& gamma, const LocalTensor<U>& beta,
               NPUSIM_SCRATCH_PARAMETER float epsilon, const NormalizePara& para,
               npusim::Site site = {}) {
  static_assert(config.reducePattern == ReducePattern::AR, "Normalize takes only the pattern AR");
  npusim::library("normalize", site, NPUSIM_SCRATCH, npusim::unpadded(dst, para),
                  npusim::lanes(rstd, para.aLength), npusim::unpadded(src, para),
                  npusim::lanes(mean, para.aLength), npusim::lanes(variance, para.aLength),
                  npusim::lanes(gamma, para.rLength).only_if(!config.isNoGamma),
                  npusim::lanes(beta, para.rLength).only_if(!config.isNoBeta), epsilon);
}

template <class T, bool isReuseSrc = false, bool isBasicBlock = false>
void DeepNorm(const LocalTensor<T>& dst, const LocalTensor<T>& mean, const LocalTensor<T>& variance,
              const LocalTensor<T>& src, const LocalTensor<T>& sublayer, const LocalTensor<T>& beta,
              const LocalTensor<T>& gamma, NPUSIM_SCRATCH_PARAMETER npusim::Given<T> alpha,
              npusim::Given<T> epsilon, const DeepNormTiling& tiling, npusim::Site site = {}) {
  const npusim::Rows rows = npusim::layers(tiling, site);
  npusim::library("deep_norm", site, NPUSIM_SCRATCH, rows.whole(dst), rows.each(mean),
                  rows.each(variance), rows.whole(src), rows.whole(sublayer),
                  npusim::lanes(gamma, rows.pitch), npusim::lanes(beta, rows.pitch), alpha, epsilon,
                  npusim::Option{"columns", rows.used}, npusim::Spoil{isReuseSrc});
}

template <class T, bool isReuseSource = false, bool isBasicBlock = false>
void BatchNorm(const LocalTensor<T>& dst, const LocalTensor<T>& mean,
               const LocalTensor<T>& variance, const LocalTensor<T>& src,
               const LocalTensor<T>& gamma, const LocalTensor<T>& beta,
               NPUSIM_SCRATCH_PARAMETER npusim::Given<T> epsilon, const BatchNormTiling& tiling,
               npusim::Site site = {}) {
  const npusim::Rows rows{tiling.originalBLength, tiling.meanVarSize, tiling.meanVarSize};
  if (rows.count == 0) npusim::fail(site, "range", "the tiling of BatchNorm has no batch");
  npusim::library("batch_norm", site, NPUSIM_SCRATCH, rows.whole(dst),
                  npusim::lanes(mean, rows.pitch), npusim::lanes(variance, rows.pitch),
                  rows.whole(src), rows.each(gamma), rows.each(beta), epsilon,
                  npusim::Option{"rows", rows.count});
}

template <class T, bool isReuseSource = false>
void GroupNorm(const LocalTensor<T>& dst, const LocalTensor<T>& mean,
               const LocalTensor<T>& variance, const LocalTensor<T>& src,
               const LocalTensor<T>& gamma, const LocalTensor<T>& beta,
               NPUSIM_SCRATCH_PARAMETER npusim::Given<T> epsilon, const GroupNormTiling& tiling,
               npusim::Site site = {}) {
  const int64_t images = tiling.n;
  npusim::library("group_norm", site, NPUSIM_SCRATCH,
                  npusim::matrix(dst, images * tiling.c, tiling.hw, tiling.hwAlignSize),
                  npusim::lanes(mean, images * tiling.g),
                  npusim::lanes(variance, images * tiling.g),
                  npusim::matrix(src, images * tiling.c, tiling.hw, tiling.hwAlignSize),
                  npusim::lanes(gamma, tiling.c), npusim::lanes(beta, tiling.c), epsilon);
}

template <class T, bool isReuseSource = false>
void LayerNormGrad(const LocalTensor<T>& dx, const LocalTensor<T>& normal, const LocalTensor<T>& dy,
                   const LocalTensor<T>& x, const LocalTensor<T>& variance,
                   const LocalTensor<T>& mean, const LocalTensor<T>& gamma,
                   NPUSIM_SCRATCH_PARAMETER npusim::Given<T> epsilon,
                   const LayerNormGradTiling& tiling, const LayerNormGradShapeInfo& /*format*/ = {},
                   npusim::Site site = {}) {
  const npusim::Rows rows = npusim::layers(tiling, site);
  npusim::library("layer_norm_grad", site, NPUSIM_SCRATCH, rows.whole(dx), rows.whole(normal),
                  rows.whole(x), rows.whole(dy), rows.each(variance), rows.each(mean),
                  npusim::lanes(gamma, rows.pitch), epsilon, npusim::Option{"columns", rows.used},
                  npusim::Spoil{isReuseSource});
}

template <class T, bool isReuseSource = false>
void LayerNormGradBeta(const LocalTensor<T>& dGamma, const LocalTensor<T>& dBeta,
                       const LocalTensor<T>& normal, const LocalTensor<T>& dy,
                       NPUSIM_SCRATCH_PARAMETER const LayerNormGradBetaTiling& tiling,
                       npusim::Site site = {}) {
  const npusim::Rows rows = npusim::layers(tiling, site);
  npusim::library("layer_norm_grad_beta", site, NPUSIM_SCRATCH, npusim::lanes(dGamma, rows.pitch),
                  npusim::lanes(dBeta, rows.pitch), rows.whole(dy), rows.whole(normal),
                  npusim::Spoil{isReuseSource});
}

template <class T, class U, bool isReuseSource = false,
          const WelfordUpdateConfig& config = WFUPDATE_DEFAULT_CFG>
void WelfordUpdate(const LocalTensor<U>& means, const LocalTensor<U>& squares,
                   const LocalTensor<U>& oldMeans, const LocalTensor<U>& oldSquares,
                   const LocalTensor<T>& x, NPUSIM_SCRATCH_PARAMETER const WelfordUpdateParam& para,
                   npusim::Site site = {}) {
  const int64_t pitch = config.isInplace ? para.abLength : para.abComputeLength;
  if (para.rnLength != 1 || para.abComputeLength < 1 || para.abComputeLength > para.abLength) {
    npusim::fail(site, "range", "WelfordUpdate needs 1 = rnLength <= abComputeLength <= abLength");
  }
  const npusim::Rows rows{1, pitch, para.abComputeLength};
  npusim::library("welford_update", site, NPUSIM_SCRATCH, rows.whole(means), rows.whole(squares),
                  rows.whole(x), rows.whole(oldMeans), rows.whole(oldSquares), para.nRec,
                  npusim::Option{"columns", rows.used}, npusim::Spoil{isReuseSource});
}

template <bool isReuseSource = false, const WelfordFinalizeConfig& config = WFFINALIZE_DEFAULT_CFG>
void WelfordFinalize(const LocalTensor<float>& mean, const LocalTensor<float>& variance,
                     const LocalTensor<float>& means, const LocalTensor<float>& squares,
                     const LocalTensor<int32_t>& counts,
                     NPUSIM_SCRATCH_PARAMETER const WelfordFinalizePara& para,
                     npusim::Site site = {}) {
  const npusim::Rows rows{1, para.abLength, para.abLength};
  npusim::library("welford_finalize", site, NPUSIM_SCRATCH, rows.each(mean), rows.each(variance),
                  rows.whole(means), rows.whole(squares), rows.whole(counts), para.rRec,
                  config.isCorrection ? para.rRecWithCorrection : para.rRec);
}

template <bool isReuseSource = false, const WelfordFinalizeConfig& config = WFFINALIZE_DEFAULT_CFG>
void WelfordFinalize(const LocalTensor<float>& mean, const LocalTensor<float>& variance,
                     const LocalTensor<float>& means, const LocalTensor<float>& squares,
                     NPUSIM_SCRATCH_PARAMETER const WelfordFinalizePara& para,
                     npusim::Site site = {}) {
  const npusim::Rows rows{1, para.abLength, para.abLength};
  const bool has_tail = para.tailCountLength != 0 && para.headCountLength != 0;
  const uint32_t count = para.tailCountLength != 0 ? para.tailCount : para.rnLength;
  npusim::library("welford_finalize", site, NPUSIM_SCRATCH, rows.each(mean), rows.each(variance),
                  rows.whole(means), rows.whole(squares), static_cast<float>(count),
                  has_tail ? para.rRec : para.abRec / static_cast<float>(count),
                  config.isCorrection ? para.rRecWithCorrection : para.rRec,
                  npusim::Option{"head", has_tail ? para.headCountLength : 0},
                  npusim::Option{"head_count", para.headCount});
}

}  // namespace AscendC

#endif
