// Broadcasts, padding and transposes.
#ifdef NPUSIM_SCRATCH

namespace AscendC {

// BroadCast is its older name. The scratch comes last here, so it keeps its comma for the site.
#define NPUSIM_BROADCAST(Name)                                                               \
  template <class T, int32_t axes, int32_t axis, bool isReuseSource = false>                 \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t dstShape[], \
            const uint32_t srcShape[], NPUSIM_SCRATCH_PARAMETER npusim::Site site = {}) {    \
    static_assert(0 <= axis && axis < axes && axes <= 2, "Broadcast takes one axis or two"); \
    if (axes == 2 && dstShape[1 - axis] != srcShape[1 - axis]) {                             \
      npusim::warn(site, "operand", "the shapes of Broadcast differ on the other axis too"); \
    }                                                                                        \
    npusim::library("broadcast", site, NPUSIM_SCRATCH, npusim::dense(dst, axes, dstShape),   \
                    npusim::dense(src, axes, srcShape));                                     \
  }
NPUSIM_BROADCAST(Broadcast)
NPUSIM_BROADCAST(BroadCast)
#undef NPUSIM_BROADCAST

template <class T>
void Pad(const LocalTensor<T>& dst, const LocalTensor<T>& src, const PadParams& params,
         NPUSIM_SCRATCH_PARAMETER const PadTiling& tiling, npusim::Site site = {}) {
  const int64_t width = npusim::padded<T>(tiling.srcWidth);
  const bool is_aligned = width == tiling.srcWidth;
  npusim::library("pad", site, NPUSIM_SCRATCH, npusim::shaped(dst, {tiling.srcHeight, width}),
                  npusim::matrix(src, tiling.srcHeight, tiling.srcOriWidth, tiling.srcWidth),
                  static_cast<T>(params.padValue),
                  npusim::Option{"left", is_aligned ? 0 : params.leftPad});
}

template <class T>
void UnPad(const LocalTensor<T>& dst, const LocalTensor<T>& src, const UnPadParams& params,
           NPUSIM_SCRATCH_PARAMETER const UnPadTiling& tiling, npusim::Site site = {}) {
  const int64_t width = static_cast<int64_t>(tiling.srcWidth) - params.rightPad;
  npusim::library("unpad", site, NPUSIM_SCRATCH, npusim::shaped(dst, {tiling.srcHeight, width}),
                  npusim::matrix(src, tiling.srcHeight, width, tiling.srcWidth));
}

#define NPUSIM_TRANSPOSE(Name)                                                                   \
  template <class T>                                                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src,                                \
            NPUSIM_SCRATCH_PARAMETER TransposeType type, const ConfusionTransposeTiling& tiling, \
            npusim::Site site = {}) {                                                            \
    const npusim::Views views = npusim::transposed(dst, src, type, tiling, site);                \
    npusim::library("transpose", site, NPUSIM_SCRATCH, views.dst, views.src);                    \
  }
NPUSIM_TRANSPOSE(Transpose)
NPUSIM_TRANSPOSE(ConfusionTranspose)
#undef NPUSIM_TRANSPOSE

template <const TransDataConfig& config, class T, class From, class To>
void TransData(const LocalTensor<T>& dst, const LocalTensor<T>& src,
               NPUSIM_SCRATCH_PARAMETER const TransDataParams<From, To>& params,
               npusim::Site site = {}) {
  constexpr bool is_from_plain = config.srcFormat == DataFormat::NCDHW;
  constexpr DataFormat blocked = is_from_plain ? config.dstFormat : config.srcFormat;
  static_assert((is_from_plain || config.dstFormat == DataFormat::NCDHW) &&
                    (blocked == DataFormat::NDC1HWC0 || blocked == DataFormat::FRACTAL_Z_3D),
                "TransData goes between NCDHW and either NDC1HWC0 or FRACTAL_Z_3D");
  if constexpr (is_from_plain) {
    const auto [to, from] = npusim::by_channels(dst, blocked, src, params.srcLayout.GetShape());
    npusim::library("trans_data", site, NPUSIM_SCRATCH, to, from);
  } else {
    const auto [from, to] = npusim::by_channels(src, blocked, dst, params.dstLayout.GetShape());
    npusim::library("trans_data", site, NPUSIM_SCRATCH, to, from);
  }
}

}  // namespace AscendC

#endif
