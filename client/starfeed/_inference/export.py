"""Describes one of Starfeed's own models for a bioimage.io package."""

import functools
from pathlib import Path
from typing import Any

from starfeed._base.errors import ConfigError
from starfeed._export.package import FLOWS, INSTALL, LEAST_SPAN_IF_EMPTY, STARS, Exported
from starfeed._inference.network import MULTIPLE
from starfeed._inference.outputs import GRID
from starfeed._inference.segmenter import ONNX_FILE, Segmenter
from starfeed._runs.folder import load_run

_RESCALE_IF_EMPTY = """
<ir_version: {ir}, opset_import: ["" : {opset}]>
rescale (float[{shape}] raw) => (float[{shape}] rescaled) {{
    one = Constant <value_float = 1.0> ()
    few = Constant <value_float = {few:.9f}> ()
    wide = Constant <value_float = {wide:.1f}> ()
    least = ReduceMin <axes = {axes}> (raw)
    most = ReduceMax <axes = {axes}> (raw)
    span = Sub (most, least)
    is_bright = GreaterOrEqual (raw, one)
    bright = Cast <to = 1> (is_bright)
    share = ReduceMean <axes = {axes}> (bright)
    has_few_bright = Less (share, few)
    is_wide = Greater (span, wide)
    is_empty = And (has_few_bright, is_wide)
    shifted = Sub (raw, least)
    scaled = Div (shifted, span)
    rescaled = Where (is_empty, scaled, raw)
}}
"""


def _save(file: Path, segmenter: Segmenter, folder: Path) -> dict[str, Any]:
    try:
        import onnx.compose
        import onnx.parser
    except ImportError:
        raise ConfigError(f"export needs onnx: {INSTALL}.") from None
    model, settings = onnx.load_from_string(file.read_bytes()), segmenter.preparation["normalize"]
    count, opset = segmenter.network.layout.dimensions, model.opset_import[0].version
    if "divide_by" not in settings:
        text = _RESCALE_IF_EMPTY.format(
            ir=model.ir_version,
            opset=opset,
            shape=", ".join(["1", str(segmenter.network.channels), *"zyx"[-count:]]),
            few=1 - settings["pmax"] / 100,
            wide=LEAST_SPAN_IF_EMPTY,
            axes=list(range(2 - settings["joint"], 2 + count)),
        )
        start = onnx.parser.parse_model(text)
        model = onnx.compose.merge_models(start, model, [("rescaled", "image")])
    (folder / ONNX_FILE).write_bytes(model.SerializeToString())
    return {"onnx": {"source": folder / ONNX_FILE, "opset_version": opset}}


def exported(folder: Path, segmenter: Segmenter) -> Exported:
    layout, run = segmenter.network.layout, load_run(folder)
    channels = ", ".join(f"{count} of `{name}`" for name, count in layout.widths.items())
    about = f"A model trained with Starfeed. Its output has these channels: {channels}. "
    if has_stars := layout.decoders == ("stardist",):
        about += "StarDist's non-maximum suppression makes objects of them."
    else:
        about += (
            "Each of its points has the foreground and the flows of the pixels that it stands for, "
            "in their order. Following the flows, as Cellpose does, makes objects of them."
        )
    return Exported(
        title=folder.resolve().name,
        method=STARS if has_stars else FLOWS,
        about=about,
        preparation=segmenter.preparation,
        record=run,
        thresholds=segmenter.thresholds,
        multiples=[MULTIPLE[layout.dimensions]] * layout.dimensions,
        grid=[GRID] * layout.dimensions,
        outputs=lambda batch: {"output": segmenter.network.run(batch)},
        save_weights=functools.partial(_save, folder / ONNX_FILE, segmenter),
        has_channels_first=True,
        scale=segmenter.scale or (1,),
        tools={"starfeed_network": run.network},
    )
