"""The names by which projects include the toolkit's headers, and which of ours each brings."""

from pathlib import Path

from npusim.ascendc.cache import cache_folder, cached_text, digest

INCLUDE = Path(__file__).parent / "include"

_CONTEXTS = """
    tiling_context tiling_parse_context infer_shape_context infer_shape_range_context
    infer_datatype_context extended_kernel_context continuous_vector runtime_attrs shape
    storage_shape tensor tiling_data
"""
_UTILITIES = """
    util/math_util util/platform_util util/shape_util util/const_util util/fp16 util/bfloat16
    util/opbase_export tiling_base_util infershape_elewise_util infershape_broadcast_util
    infershape_reduce_util
"""


def _below(folders: tuple[str, ...], names: str) -> str:
    return " ".join(folder + name for folder in folders for name in names.split())


_NAMES = {
    "definition": "register/op_def_registry register/op_def register/op_config_registry "
    "graph/operator graph/operator_reg",
    "functions": "register/op_impl_registry register/device_op_impl_registry register/register",
    "contexts": _below(("exe_graph/runtime/", "runtime/"), _CONTEXTS)
    + _below((" platform/",), "platform_ascendc platform_info platform_infos_def soc_spec"),
    "tiling_data": "register/tilingdata_base",
    "log": "log/log op_common/log/log",
    "type_utils": "graph/utils/type_utils",
    "helpers": _below(("", "op_host/", "op_common/op_host/"), _UTILITIES),
    "arithmetic": "op_kernel/math_util op_kernel/platform_util",
    "template_keys": "ascendc/host_api/tiling/template_argument tiling/template_argument "
    "graph/c_types",
}


def aliases() -> Path:
    """The folder that holds them."""
    folder = cache_folder() / "include" / digest([repr(_NAMES)])
    for ours, names in _NAMES.items():
        for name in names.split():
            cached_text(folder / f"{name}.h", f'#include "npusim/project/{ours}.h"\n')
    return folder
