"""The list of what npusim has of Ascend C. `python -m npusim.ascendc.supported` prints it."""

import sys
from collections.abc import Iterator

from npusim.ascendc.headers import LANEWISE
from npusim.ascendc.lacking import FAMILIES
from npusim.library.functions import ASCEND, EVERY_CHIP, FUNCTIONS, ONLY_950
from npusim.soc import Soc, load_soc, part_names

# `Name:row` is for a call that a chip has if its file has that row under `vector.ops`, and
# `Name:3510` for one that the manual gives to that architecture.
GROUPS = {
    "Tensors": "LocalTensor GlobalTensor ShapeInfo ListTensorDesc TensorDesc Layout MakeLayout "
    "MakeShape MakeStride MakeCoord Crd2Idx",
    "Memory": "TPipe TQue TQueBind TBuf TBufPool LocalMemAllocator GetTPipePtr PopStackBuffer",
    "Copies": "DataCopy DataCopyPad SetPadValue Fill SetAtomicAdd SetAtomicMax SetAtomicMin "
    "SetAtomicType DisableDmaAtomic NdDmaParams:3510 NdDmaDci:3510 SetLoopModePara:3510 "
    "ResetLoopModePara:3510",
    "Lane by lane": " ".join(
        sorted(f"{name}:{opcode.row(())}" for name, opcode in LANEWISE.items())
    )
    + " Mull:mull BilinearInterpolation:gather_blocks",
    "Masks": "SetMaskCount SetMaskNorm SetVectorMask ResetMask Compare Compares Select GetCmpMask "
    "SetCmpMask",
    "Casts": "Cast Truncate:3510 CastDequant:requantize SetDeqScale",
    "Saturation": "SetCtrlSpr GetCtrlSpr ResetCtrlSpr:3510 SetSaturationFlag:2201 "
    "GetSaturationFlag:2201",
    "Reductions": "ReduceSum ReduceMax ReduceMin ReduceRepeat ReduceDataBlock ReducePairElem "
    "GetReduceRepeatSumSpr GetReduceRepeatMaxMinSpr:2201",
    "Rearranging": "Brcb:brcb Gather:gather Gatherb:gather_blocks GatherMask Scatter:scatter "
    "Transpose TransDataTo5HD Interleave:interleave DeInterleave:deinterleave Sort32:sort32 "
    "MrgSort:merge_sort GetMrgSortResult:merge_sort",
    "The cube": "LoadData LoadDataWithTranspose LoadDataWithSparse:2201 LoadDataWithStride:3510 "
    "SetFmatrix SetLoadDataPaddingValue SetLoadDataRepeat SetLoadDataRepeatWithStride:3510 "
    "SetLoadDataBoundary:2201 InitConstValue DataCopyL1ToUB:3510 Mmad MmadWithSparse:2201 "
    "MmadMx:3510 SetHF32Mode SetHF32TransMode SetMMRowMajor SetMMColumnMajor Fixpipe "
    "SetFixPipeConfig SetFixpipePreQuantFlag SetFixpipeNz2ndFlag",
    "[The Matmul object](matmul-object.md)": "Matmul MatmulImpl MatmulType MatmulCallBackFunc "
    "GetNormalConfig GetMDLConfig GetSpecialMDLConfig GetIBShareNormConfig GetBasicConfig "
    "GetMMConfig GetMatmulApiTiling TSCM",
    "Within a core": "SetFlag WaitFlag PipeBarrier TQueSync DataSyncBarrier Mutex:3510 "
    "AllocMutexID:3510 ReleaseMutexID:3510",
    "Between cores": "SyncAll CrossCoreSetFlag CrossCoreWaitFlag IBSet IBWait GroupBarrier "
    "InitDetermineComputeWorkspace WaitPreBlock NotifyNextBlock AtomicAdd:3510 AtomicMax:3510 "
    "AtomicMin:3510 AtomicExch:3510 AtomicCas:3510",
    "The scalar cache": "DataCacheCleanAndInvalid ReadGmByPassDCache WriteGmByPassDCache",
    "The system": "GetBlockIdx GetBlockNum GetSubBlockIdx GetSubBlockNum GetTaskRatio InitSocState "
    "GetRuntimeUBSize GetVecLen GetDataBlockSizeInBytes GetSysWorkSpacePtr SetSysWorkspace "
    "GetUserWorkspace GetUBSizeInBytes:3510 Async",
    "Scalars": "CeilDivision GetBitCount GetSFFValue CountLeadingZero CountBitsCntSameAsSignBit "
    "NumericLimits Nop",
    "Debugging": "printf PRINTF DumpTensor DumpAccChkPoint Trap",
    "Older names": "CompareScalar WholeReduceSum WholeReduceMax WholeReduceMin BlockReduceSum "
    "BlockReduceMax BlockReduceMin PairReduceSum RepeatReduceSum GetAccVal GetReduceMaxMinCount "
    "FusedMulAddRelu CastDeq SetAtomicNone InitGlobalMemory InitOutput ScalarCast ToFloat "
    "ToBfloat16",
    "Accepted, with no effect": "SetNextTaskStart WaitPreTaskEnd DataCachePreload ICachePreLoad "
    "PrintTimeStamp MarkStamp MetricsProfStart MetricsProfStop GetSystemCycle",
    "[Register functions](ascend-c-registers.md)": "asc_vf_call VF_CALL GetSpr ClearSpr",
}
IN_REG = (
    "RegTensor MaskReg AddrReg UnalignRegForLoad UnalignRegForStore CreateMask UpdateMask MoveMask "
    "MaskGenWithRegTensor CreateAddrReg LoadAlign LoadUnAlignPre LoadUnAlign Load Gather GatherB "
    "StoreAlign StoreUnAlign StoreUnAlignPost Store Scatter LocalMemBar ClearSpr Abs AbsSub Add "
    "AddC Adds And Axpy Div Exp ExpSub LeakyRelu Ln Log Log2 Log10 Max Maxs Min Mins Mul MulAddDst "
    "MulDstAdd Mull Muls MulsCast Neg Not Or Prelu Relu ShiftLeft ShiftLefts ShiftRight "
    "ShiftRights Sqrt Sub SubC Xor Cast Truncate Compare Compares Select Move Duplicate Arange "
    "Reduce ReduceDataBlock PairReduceElem Histograms Interleave DeInterleave Pack UnPack Squeeze "
    "Unsqueeze"
)


def listing() -> str:
    """As Markdown."""
    chips = {soc.family: load_soc(soc.family) for soc in map(load_soc, part_names())}
    lines = ["| Group | Names in `AscendC`, with the chips if only some have it |", "|---|---|"]
    for group, calls in GROUPS.items():
        lines.append(f"| {group} | {', '.join(_entry(call, chips) for call in calls.split())} |")
    lines.append(f"| Inside them, in `Reg` | {', '.join(f'`{x}`' for x in IN_REG.split())} |")
    lines += _library(chips)
    lines += ["", "npusim lacks these, and says so by name:", ""]
    return "\n".join([*lines, *(f"- {family.title}" for family in FAMILIES), ""])


def _library(chips: dict[str, Soc]) -> Iterator[str]:
    """A row for each set of chips."""
    listed: set[str] = set()
    for architectures in (EVERY_CHIP, ASCEND, ONLY_950):
        names = {x.vendor.name for x in FUNCTIONS.values() if x.vendor.on == architectures} - listed
        listed |= names
        having = [family for family, soc in chips.items() if soc.architecture in architectures]
        where = f" ({', '.join(having)})" * (len(having) < len(chips))
        yield f"| [Library](library.md){where} | {', '.join(f'`{x}`' for x in sorted(names))} |"


def _entry(call: str, chips: dict[str, Soc]) -> str:
    name, _, row = call.partition(":")
    having = [
        family
        for family, soc in chips.items()
        if row in ("", str(soc.architecture), *soc.vector.ops)
    ]
    return f"`{name}`" + f" ({', '.join(having) or 'none'})" * (len(having) < len(chips))


if __name__ == "__main__":
    sys.stdout.write(listing())
