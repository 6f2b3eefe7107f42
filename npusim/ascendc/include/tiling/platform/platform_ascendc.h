// Tells host code about the simulated chip.
#pragma once

#include <stdint.h>

#include "npusim/host.h"

enum class NpuArch : uint16_t {
  DAV_1001 = 1001,
  DAV_2002 = 2002,
  DAV_2201 = 2201,
  DAV_3002 = 3002,
  DAV_3003 = 3003,
  DAV_3113 = 3113,
  DAV_3510 = 3510,
};

namespace platform_ascendc {

enum class CoreMemType : uint8_t { L0_A, L0_B, L0_C, L1, L2, UB, HBM };

// Numbered by architecture, which is all that a chip file says.
enum class SocVersion : uint16_t {
  ASCEND910 = 1001,
  ASCEND310P = 2002,
  ASCEND910B = 2201,
  ASCEND310B = 3002,
  KIRINX90 = 3003,
  KIRIN9030 = 3113,
  ASCEND950 = 3510,
};

class PlatformAscendC {
 public:
  uint32_t GetCoreNum() const { return chip_->vector_cores; }
  uint32_t GetCoreNumAiv() const { return chip_->vector_cores; }
  uint32_t GetCoreNumAic() const { return chip_->cube_cores; }
  NpuArch GetCurNpuArch() const { return static_cast<NpuArch>(chip_->architecture); }
  SocVersion GetSocVersion() const { return static_cast<SocVersion>(chip_->architecture); }
  // Assumed: the 16 MiB that operators commonly set aside.
  static uint32_t GetLibApiWorkSpaceSize() { return 16U << 20U; }

  void GetCoreMemSize(const CoreMemType& type, uint64_t& bytes) const {
    using npusim::Memory;
    constexpr Memory MEMORY[] = {Memory::L0A, Memory::L0B, Memory::L0C, Memory::L1,
                                 Memory::GM,  Memory::UB,  Memory::GM};
    const auto memory = static_cast<int>(MEMORY[static_cast<int>(type)]);
    bytes = type == CoreMemType::L2 ? chip_->l2_bytes : chip_->bytes[memory];
  }

 private:
  const npusim::Chip* chip_ = &npusim::chip();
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
