"""The library's tiling structs. Programs count on their sizes, so they have the manual's fields.

A field is a uint32_t, unless it says otherwise.
"""

from collections.abc import Iterator

_SOFTMAX = (
    "srcM srcK srcSize outMaxM outMaxK outMaxSize splitM splitK splitSize reduceM reduceK "
    "reduceSize rangeM tailM tailSplitSize tailReduceSize"
)
_SHAPE = "bLength sLength hLength originalHLength"
_SIZES = "inputXSize meanVarSize numberOfTmpBuf"
_MEAN = "meanTmpTensorPos meanTmpTensorSize"
_PLACES = "tmpBufSize oneTmpSize firstTmpStartPos secondTmpStartPos thirdTmpStartPos loopRound"
_ROUNDS = (
    f"varianceTmpTensorPos varianceTmpTensorSize {_PLACES} inputRoundSize inputTailSize "
    "inputTailPos meanVarRoundSize meanVarTailSize meanVarTailPos"
)
_LAYER = f"{_SHAPE} {_SIZES} {_MEAN} {_ROUNDS} bshCurLength bsCurLength float:lastDimValueBack"
_GRAD_PARTS = "tmpTensorBSH pdVarTensor pdMeanTensor x1Tensor x2Tensor x3Tensor tmpTensor"
_TOP_K = (
    "tmpLocalSize allDataSize innerDataSize sortRepeat mrgSortRepeat kAlignFourBytes "
    "kAlignTwoBytes maskOffset maskVreducev2FourBytes maskVreducev2TwoBytes mrgSortSrc1offset "
    "mrgSortSrc2offset mrgSortSrc3offset mrgSortTwoQueueSrc1Offset mrgFourQueueTailPara1 "
    "mrgFourQueueTailPara2 srcIndexOffset copyUbToUbBlockCount topkMrgSrc1MaskSizeOffset "
    "topkNSmallSrcIndexOffset vreduceValMask0 vreduceValMask1 vreduceIdxMask0 vreduceIdxMask1"
)

TILINGS = {
    "SoftMaxTiling": _SOFTMAX,
    "LogSoftMaxTiling": _SOFTMAX,
    "LayerNormTiling": _LAYER,
    "DeepNormTiling": _LAYER,
    "LayerNormSeparateTiling": "aLength rLength halfAddRepeatTimes rHeadLength float:k2Rec "
    f"float:k2RRec {_SIZES} {_ROUNDS} arCurLength aCurLength float:rValueBack",
    "GroupNormTiling": f"n c hw g d hwAlignSize dhwAlignSize {_SIZES} {_MEAN} {_ROUNDS} "
    "bshCurLength bsCurLength float:factor bool:smallShape",
    "BatchNormTiling": "originalBLength meanVarSize meanTmpTensorPos varianceTmpTensorPos "
    f"{_PLACES} inputTailSize inputTailPos meanVarTailSize meanVarTailPos bshCurLength shCurLength "
    "float:firstDimValueBack castHalfRepStride shCurLengthBlockNum castHalfOutRepStride",
    "RmsNormTiling": f"{_SHAPE} float:reciprocalOfHLength mainBshLength mainBsLength "
    "mainBsLengthAlign loopRound inputTailPos tailBshLength tailBsLength",
    "LayerNormGradTiling": f"stackBufferSize {_SHAPE} oneCalSize nohCalSize loopNum tailSize "
    "nohTailSize "
    + "".join(f"{x}Pos {x}Size " for x in f"{_GRAD_PARTS} tmpTensor1 tmpTensor2".split())
    + "lastDimValueBack lastDimValueBackMulTwo",
    "LayerNormGradBetaTiling": f"stackBufferSize {_SHAPE} bshLength bsLength oneCalSize "
    "numberOfTmpBuf loopRound inputTailSize inputTailPos bsTailSize bshCurLength bsCurLength "
    "gammaTempTensorPos betaTempTensorPos inputDyTmpTensorPos resForGammaTmpTensorPos reserved",
    "TopkTiling": _TOP_K + "".join(f" uint16_t:vreducehalfValMask{at}" for at in range(8)),
    # The manual leaves these opaque.
    "PadTiling": "srcHeight srcWidth srcOriWidth",
    "UnPadTiling": "srcHeight srcWidth",
    "ConfusionTransposeTiling": "batches heads rows columns",
}

# All are int32_t. Programs hold it as bytes too, so the order is that of the vendor's samples.
CUBE_TILING = (
    "usedCoreNum M N Ka Kb singleCoreM singleCoreN singleCoreK baseM baseN baseK depthA1 depthB1 "
    "stepM stepN isBias transLength iterateOrder shareMode shareL1Size shareL0CSize shareUbSize "
    "batchM batchN singleBatchM singleBatchN stepKa stepKb depthAL1CacheUB depthBL1CacheUB dbL0A "
    "dbL0B dbL0C "
    + "".join(f"{matrix}LayoutInfo{axis} " for matrix in "AB" for axis in "BSNGD")
    + "".join(f"CLayoutInfo{axis} " for axis in ("B", "S1", "N", "G", "S2"))
    + "BatchNum mxTypePara"
).split()


def _fields(name: str) -> list[tuple[str, str]]:
    parts = (field.rpartition(":") for field in TILINGS[name].split())
    return [(kind or "uint32_t", field) for kind, _, field in parts]


def _methods(kind: str, field: str) -> str:
    return (
        f"void set_{field}({kind} it) {{ {field} = it; }} "
        f"{kind} get_{field}() const {{ return {field}; }}"
    )


def for_kernels() -> Iterator[str]:
    for name in TILINGS:
        members = " ".join(f"{kind} {field} = 0;" for kind, field in _fields(name))
        yield f"namespace AscendC::tiling {{ struct {name} {{ {members} }}; }}"
        yield f"using AscendC::tiling::{name};"
    # Sources name this one with several namespaces open, so host and kernel share one type.
    members = " ".join(f"int32_t {each} = 0; {_methods('int32_t', each)}" for each in CUBE_TILING)
    yield (
        f"namespace AscendC::tiling {{ struct TCubeTiling {{ {members} "
        "static constexpr uint64_t GetDataSize() { return sizeof(TCubeTiling); } "
        "void SaveToBuffer(void* to, uint64_t room) const "
        "{ if (room >= sizeof *this) __builtin_memcpy(to, this, sizeof *this); } }; }"
    )
    yield "using AscendC::tiling::TCubeTiling;"
    yield "namespace AscendC { using ::TCubeTiling; } namespace optiling { using ::TCubeTiling; }"


def for_hosts() -> Iterator[str]:
    for name in TILINGS:
        methods = " ".join(_methods(*each) for each in _fields(name))
        yield f"namespace optiling {{ struct {name} : ::{name} {{ {methods} }}; }}"
