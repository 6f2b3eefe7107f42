// Prints a tiling for each line of its input.
#include "tiling/tiling_api.h"

using namespace matmul_tiling;

int main() {
  int m, n, k, type, transposeA, transposeB, cores, cutsK, baseM, baseN, bias;
  while (std::cin >> m >> n >> k >> type >> transposeA >> transposeB >> cores >> cutsK >> baseM >>
         baseN >> bias) {
    MultiCoreMatmulTiling api(*platform_ascendc::PlatformAscendCManager::GetInstance());
    api.SetAType(TPosition::GM, matmul_tiling::CubeFormat::ND, static_cast<DataType>(type),
                 transposeA);
    api.SetBType(TPosition::GM, matmul_tiling::CubeFormat::ND, static_cast<DataType>(type),
                 transposeB);
    api.SetCType(TPosition::GM, matmul_tiling::CubeFormat::ND, DataType::DT_FLOAT);
    api.SetOrgShape(m, n, k);
    api.SetDim(cores);
    api.EnableMultiCoreSplitK(cutsK);
    api.SetFixSplit(baseM, baseN);
    api.EnableBias(bias);
    optiling::TCubeTiling tiling;
    std::cout << api.GetTiling(tiling);
    int32_t words[sizeof tiling / 4];
    tiling.SaveToBuffer(words, tiling.GetDataSize());
    for (const int32_t word : words) std::cout << ' ' << word;
    std::cout << '\n';
  }
}
