// Choices between elements, by a mask.
#ifdef NPUSIM_SCRATCH

namespace AscendC {

// Modes 1 and 2 have a byte for each element, and 3 and 4 a bit. 0 goes by the widths.
template <class T, bool isInitBitMode = false, uint32_t mode = 0>
void DropOut(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<uint8_t>& mask,
             NPUSIM_SCRATCH_PARAMETER float keepProb, const DropOutShapeInfo& shape,
             npusim::Site site = {}) {
  const bool by_bits = mode == 0 ? shape.maskLastAxis < shape.srcLastAxis : mode > 2;
  const bool is_one_run = by_bits && (mode == 3 || shape.maskLastAxis * 8 == shape.srcLastAxis);
  const int64_t rows = is_one_run ? 1 : shape.firstAxis;
  const int64_t columns = int64_t{shape.srcLastAxis} * (is_one_run ? shape.firstAxis : 1);
  npusim::library(
      "drop_out", site, NPUSIM_SCRATCH, npusim::shaped(dst, {rows, columns}),
      npusim::shaped(src, {rows, columns}),
      npusim::matrix(mask, rows, by_bits ? (columns + 7) / 8 : columns, shape.maskLastAxis),
      static_cast<T>(1 / keepProb), npusim::Option{"by_bits", by_bits});
}

// SelectWithBytesMask is its older name.
#define NPUSIM_SELECT(Name, First, Second)                                               \
  template <class T, class U, bool isReuseMask = true>                                   \
  void Name(const LocalTensor<T>& dst, const First& ifZero, const Second& otherwise,     \
            const LocalTensor<U>& mask,                                                  \
            NPUSIM_SCRATCH_PARAMETER const SelectWithBytesMaskShapeInfo& shape,          \
            npusim::Site site = {}) {                                                    \
    const npusim::Rows rows{shape.firstAxis, shape.srcLastAxis, shape.srcLastAxis};      \
    npusim::library("select", site, NPUSIM_SCRATCH, rows.whole(dst), rows.whole(ifZero), \
                    rows.whole(otherwise),                                               \
                    npusim::matrix(mask, rows.count, rows.used, shape.maskLastAxis));    \
  }
NPUSIM_SELECT(Select, LocalTensor<T>, npusim::Given<T>)
NPUSIM_SELECT(Select, npusim::Given<T>, LocalTensor<T>)
NPUSIM_SELECT(SelectWithBytesMask, LocalTensor<T>, npusim::Given<T>)
NPUSIM_SELECT(SelectWithBytesMask, npusim::Given<T>, LocalTensor<T>)
#undef NPUSIM_SELECT

}  // namespace AscendC

#endif
