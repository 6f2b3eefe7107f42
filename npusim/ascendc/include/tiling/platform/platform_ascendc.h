// Tells host code about the simulated chip.
#pragma once

#include <stdint.h>

#include "npusim/host.h"

namespace fe {
class PlatFormInfos;
}  // namespace fe

enum class NpuArch : uint16_t {
  DAV_1001 = 1001,
  DAV_2002 = 2002,
  DAV_2201 = 2201,
  DAV_3002 = 3002,
  DAV_3003 = 3003,
  DAV_3113 = 3113,
  DAV_3510 = 3510,
  DAV_5102 = 5102,
  DAV_RESV = 0xFFFF,
};

namespace platform_ascendc {

enum class CoreMemType : uint8_t { L0_A, L0_B, L0_C, L1, L2, UB, HBM };
enum class ReservedSize : uint8_t { RESERVED_SIZE_8K, RESERVED_SIZE_16K, RESERVED_SIZE_32K };

// Numbered by architecture, which is all that a chip file says.
enum class SocVersion : uint16_t {
  ASCEND910 = 1001,
  ASCEND310P = 2002,
  ASCEND910B = 2201,
  ASCEND310B = 3002,
  KIRINX90 = 3003,
  KIRIN9030 = 3113,
  ASCEND950 = 3510,
  ASCEND910_93 = 2202,
  ASCEND910_95 = ASCEND950,
  RESERVED_VERSION = 0xFFFF,
};

class PlatformAscendC {
 public:
  explicit PlatformAscendC(const fe::PlatFormInfos* /*platform*/ = nullptr) {}

  uint32_t GetCoreNum() const { return chip_->vector_cores; }
  uint32_t GetCoreNumAiv() const { return chip_->vector_cores; }
  uint32_t GetCoreNumAic() const { return chip_->cube_cores; }
  static uint32_t GetCoreNumVector() { return 0; }
  static uint32_t GetVecRegLen() { return 256; }
  NpuArch GetCurNpuArch() const { return static_cast<NpuArch>(chip_->architecture); }
  SocVersion GetSocVersion() const { return static_cast<SocVersion>(chip_->architecture); }
  // Assumed: the 16 MiB that operators commonly set aside.
  static uint32_t GetLibApiWorkSpaceSize() { return 16U << 20U; }

  void GetCoreMemSize(const CoreMemType& type, uint64_t& bytes) const {
    using npusim::Memory;
    constexpr Memory MEMORY[] = {Memory::L0A, Memory::L0B, Memory::L0C, Memory::L1,
                                 Memory::GM,  Memory::UB,  Memory::GM};
    const auto memory = static_cast<int>(MEMORY[static_cast<int>(type)]);
    bytes = type == CoreMemType::L2 ? chip_->l2_bytes : chip_->reported_bytes[memory];
    if (type == CoreMemType::UB) bytes -= reserved_bytes_;
  }

  void ReserveLocalMemory(ReservedSize size) { reserved_bytes_ = 8192U << static_cast<int>(size); }

  // The blocks that give so many slices a vector core each.
  static uint32_t CalcTschNumBlocks(uint32_t slices, uint32_t cube_cores, uint32_t vector_cores) {
    if (cube_cores == 0 || vector_cores < cube_cores) return slices;
    const uint32_t in_block = vector_cores / cube_cores;
    return (slices + in_block - 1) / in_block;
  }
  static uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cube_cores, uint32_t vector_cores) {
    return CalcTschNumBlocks(slices, cube_cores, vector_cores);
  }

 private:
  const npusim::Chip* chip_ = &npusim::chip();
  uint32_t reserved_bytes_ = 0;
};

class PlatformAscendCManager {
 public:
  // The simulated chip answers, whichever is named.
  static PlatformAscendC* GetInstance(const char* /*socVersion*/ = nullptr) {
    static PlatformAscendC platform;
    return &platform;
  }
};

}  // namespace platform_ascendc
