// Conversions to and from narrow numbers.
#ifdef NPUSIM_SCRATCH

namespace AscendC {

// The forms that name one type give int8_t, by way of half. The 950's also name the result's.
#define NPUSIM_QUANT(Dst, T, in_half, ...)                                                         \
  template <__VA_ARGS__>                                                                           \
  void AscendQuant(const LocalTensor<Dst>& dst, const LocalTensor<T>& src,                         \
                   NPUSIM_SCRATCH_PARAMETER float scale, float offset, int64_t count = -1,         \
                   npusim::Site site = {}) {                                                       \
    const npusim::Factors factors{1, count < 0 ? src.GetSize() : count, 1, 1};                     \
    npusim::rescale<true>("ascend_quant", site, factors, dst, src, scale, offset, NPUSIM_SCRATCH,  \
                          npusim::Option{"in_half", in_half});                                     \
  }                                                                                                \
  template <__VA_ARGS__>                                                                           \
  void AscendQuant(const LocalTensor<Dst>& dst, const LocalTensor<T>& src,                         \
                   NPUSIM_SCRATCH_PARAMETER const LocalTensor<T>& scales, npusim::Given<T> offset, \
                   int64_t channels = -1, int64_t count = -1, npusim::Site site = {}) {            \
    const npusim::Factors factors = npusim::by_channel(                                            \
        count < 0 ? src.GetSize() : count, channels < 0 ? scales.GetSize() : channels, site);      \
    npusim::rescale<true>("ascend_quant", site, factors, dst, src, scales, offset, NPUSIM_SCRATCH, \
                          npusim::Option{"in_half", in_half});                                     \
  }                                                                                                \
  template <__VA_ARGS__>                                                                           \
  void AscendQuant(const LocalTensor<Dst>& dst, const LocalTensor<T>& src,                         \
                   NPUSIM_SCRATCH_PARAMETER const LocalTensor<T>& scales,                          \
                   const LocalTensor<T>& offsets, int64_t channels = -1, int64_t = -1,             \
                   int64_t count = -1, npusim::Site site = {}) {                                   \
    const npusim::Factors factors = npusim::by_channel(                                            \
        count < 0 ? src.GetSize() : count, channels < 0 ? scales.GetSize() : channels, site);      \
    npusim::rescale<true>("ascend_quant", site, factors, dst, src, scales, offsets,                \
                          NPUSIM_SCRATCH, npusim::Option{"in_half", in_half});                     \
  }
NPUSIM_QUANT(int8_t, T, true, class T, bool isReuseSource = false,
             const AscendQuantConfig& config = ASCEND_QUANT_DEFAULT_CFG)
NPUSIM_QUANT(Dst, T, (std::is_same_v<Dst, int8_t>), class Dst, class T, bool isReuseSource = false)
#undef NPUSIM_QUANT

template <class Dst, class Src, class Scale, bool isReuseSource = false,
          const AscendQuantConfig& config, const AscendQuantPolicy& policy, class Offset>
void AscendQuant(const LocalTensor<Dst>& dst, const LocalTensor<Src>& src,
                 NPUSIM_SCRATCH_PARAMETER const LocalTensor<Scale>& scales, const Offset& offset,
                 const AscendQuantParam& shape, npusim::Site site = {}) {
  npusim::rescale<config.hasOffset>(
      "ascend_quant", site, npusim::by_policy(policy, config.kDim == 0, shape, site), dst, src,
      scales, offset, NPUSIM_SCRATCH, npusim::Option{"mode", static_cast<int>(config.roundMode)});
}

#define NPUSIM_DEQUANT(Given)                                                                    \
  template <class Dst, class Scale, DeQuantMode mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW>     \
  void AscendDequant(const LocalTensor<Dst>& dst, const LocalTensor<int32_t>& src, Given scale,  \
                     NPUSIM_SCRATCH_PARAMETER DequantParams shape, npusim::Site site = {}) {     \
    const uint32_t used = shape.calCount;                                                        \
    if (used < 1 || used > shape.n) npusim::fail(site, "range", "calCount must be from 1 to n"); \
    if (mode == DeQuantMode::DEQUANT_WITH_SINGLE_ROW && shape.m == 1 &&                          \
        used == npusim::padded<Dst>(used) && shape.n % used == 0) {                              \
      shape = {shape.n / used, used, used};                                                      \
    }                                                                                            \
    npusim::library("ascend_dequant", site, NPUSIM_SCRATCH,                                      \
                    npusim::matrix(dst, shape.m, used, npusim::padded<Dst>(shape.n)),            \
                    npusim::matrix(src, shape.m, used, shape.n),                                 \
                    npusim::Factors{shape.m, used, 1, used}.table(scale));                       \
  }
NPUSIM_DEQUANT(const LocalTensor<Scale>&)
NPUSIM_DEQUANT(Scale)
#undef NPUSIM_DEQUANT

template <class Dst, class Scale, DeQuantMode mode = DeQuantMode::DEQUANT_WITH_SINGLE_ROW>
void AscendDequant(const LocalTensor<Dst>& dst, const LocalTensor<int32_t>& src,
                   const LocalTensor<Scale>& scales, NPUSIM_SCRATCH_PARAMETER int64_t count = -1,
                   npusim::Site site = {}) {
  const int64_t used = count < 0 ? scales.GetSize() : count, all = src.GetSize();
  const bool repeats = mode == DeQuantMode::DEQUANT_WITH_SINGLE_ROW && used > 0 &&
                       used == npusim::padded<Dst>(used) && all % used == 0;
  npusim::rescale<false>("ascend_dequant", site, {repeats ? all / used : 1, used, 1, used}, dst,
                         src, scales, 0, NPUSIM_SCRATCH);
}

template <class Dst, class Src, class Scale, const AscendDeQuantConfig& config,
          const AscendDeQuantPolicy& policy>
void AscendDequant(const LocalTensor<Dst>& dst, const LocalTensor<Src>& src,
                   const LocalTensor<Scale>& scales, const LocalTensor<Scale>& offsets,
                   NPUSIM_SCRATCH_PARAMETER const AscendDeQuantParam& shape,
                   npusim::Site site = {}) {
  npusim::rescale<false>("ascend_dequant", site,
                         npusim::by_policy(policy, config.kDim == 0, shape, site), dst, src, scales,
                         offsets, NPUSIM_SCRATCH);
}

#define NPUSIM_ANTI_QUANT(Factor)                                                                 \
  template <class Src, class Dst, bool isTranspose>                                               \
  void AscendAntiQuant(const LocalTensor<Dst>& dst, const LocalTensor<Src>& src,                  \
                       const Factor& offset, const Factor& scale,                                 \
                       NPUSIM_SCRATCH_PARAMETER uint32_t k, const AntiQuantShapeInfo& shape = {}, \
                       npusim::Site site = {}) {                                                  \
    npusim::anti_quant<isTranspose>(site, NPUSIM_SCRATCH, dst, src, scale, offset, k, shape);     \
  }                                                                                               \
  template <class Src, class Dst, bool isTranspose>                                               \
  void AscendAntiQuant(const LocalTensor<Dst>& dst, const LocalTensor<Src>& src,                  \
                       const Factor& scale, NPUSIM_SCRATCH_PARAMETER uint32_t k,                  \
                       const AntiQuantShapeInfo& shape = {}, npusim::Site site = {}) {            \
    npusim::anti_quant<isTranspose>(site, NPUSIM_SCRATCH, dst, src, scale, npusim::Nothing(), k,  \
                                    shape);                                                       \
  }
NPUSIM_ANTI_QUANT(LocalTensor<Dst>)
NPUSIM_ANTI_QUANT(npusim::Given<Dst>)
#undef NPUSIM_ANTI_QUANT

template <class Dst, class Src, class Scale, const AscendAntiQuantConfig& config,
          const AscendAntiQuantPolicy& policy>
void AscendAntiQuant(const LocalTensor<Dst>& dst, const LocalTensor<Src>& src,
                     const LocalTensor<Scale>& scales, const LocalTensor<Scale>& offsets,
                     NPUSIM_SCRATCH_PARAMETER const AscendAntiQuantParam& shape,
                     npusim::Site site = {}) {
  const bool groups_rows = (config.kDim == 0) != config.isTranspose;
  npusim::rescale<config.hasOffset>("ascend_anti_quant", site,
                                    npusim::by_policy(policy, groups_rows, shape, site), dst, src,
                                    scales, offsets, NPUSIM_SCRATCH);
}

template <const QuantizeConfig& config, class Dst, class Src, class Scale, class Offset>
void Quantize(const LocalTensor<Dst>& dst, const LocalTensor<Src>& src,
              NPUSIM_SCRATCH_PARAMETER const Scale& scale, const Offset& offset,
              const QuantizeParams& shape, npusim::Site site = {}) {
  npusim::rescale<config.hasOffset>(
      "quantize", site, npusim::by_policy(config.policy, config.kDim == 0, shape, site), dst, src,
      scale, offset, NPUSIM_SCRATCH, npusim::Option{"mode", static_cast<int>(config.roundMode)});
}

#define NPUSIM_RESTORE(Name, function)                                                             \
  template <const Name##Config& config, class Dst, class Src, class Scale, class Offset>           \
  void Name(const LocalTensor<Dst>& dst, const LocalTensor<Src>& src, const Scale& scale,          \
            const Offset& offset, NPUSIM_SCRATCH_PARAMETER const Name##Params& shape,              \
            npusim::Site site = {}) {                                                              \
    npusim::rescale<config.hasOffset>(                                                             \
        function, site, npusim::by_policy(config.policy, config.kDim == 0, shape, site), dst, src, \
        scale, offset, NPUSIM_SCRATCH);                                                            \
  }
NPUSIM_RESTORE(AntiQuantize, "anti_quantize")
NPUSIM_RESTORE(Dequantize, "dequantize")
#undef NPUSIM_RESTORE

}  // namespace AscendC

#endif
