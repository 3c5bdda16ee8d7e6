"""TensorFlow writes a dilated convolution as a plain one, on positions that it has moved into the batch."""

import numpy as np

from sprat.export.reading.files.operators import Body, Operator

_CONVOLUTIONS = ["CONV_2D"], ["DEPTHWISE_CONV_2D"]


def with_dilations(body: Body) -> Body:
    """Such a run of operators becomes a padding and a convolution with a dilation."""
    makers = {key: operator for operator in body.operators for key in operator.outputs}
    body.operators = [new for operator in body.operators for new in _restored(body, makers, operator)]
    return body


def _restored(body: Body, makers: dict[object, Operator], end: Operator) -> list[Operator]:
    run = [end]
    while end.name == "BATCH_TO_SPACE_ND" and run[0].name != "SPACE_TO_BATCH_ND" and len(run) < 5:
        if run[0].inputs[0] not in makers:
            return [end]
        run.insert(0, makers[run[0].inputs[0]])
    names = [operator.name for operator in run[1:-1]]
    is_signal = names[::2] in (["EXPAND_DIMS", "RESHAPE"], ["EXPAND_DIMS", "SQUEEZE"])
    if run[0].name != "SPACE_TO_BATCH_ND" or (names[1:2] if is_signal else names) not in _CONVOLUTIONS:
        return [end]
    (x, *settings), conv = run[0].inputs, run[1 + is_signal]
    if not body.arrays.keys() >= {*settings, *end.inputs[1:]} or conv.settings["Padding"] != 1:  # VALID
        return [end]
    (blocks, zeros), (ends, crops) = (
        [body.arrays[key] for key in keys] for keys in (settings, end.inputs[1:])
    )
    plain = [conv.settings[name] for name in ("StrideH", "StrideW", "DilationHFactor", "DilationWFactor")]
    if set(plain) != {1} or not np.array_equal(blocks, ends):
        return [end]
    rows, columns = [1] * is_signal + blocks.tolist()
    widths, axis, wide, image, sums = ((end.outputs[0], part) for part in range(5))
    body.arrays |= {widths: np.pad(zeros - crops, [(1, 1), (0, 0)]), axis: np.array([1] * is_signal)}
    dilated = conv.settings | {"DilationHFactor": rows, "DilationWFactor": columns}
    return [
        Operator("PAD", [x, widths], [wide], {}),
        Operator("EXPAND_DIMS", [wide, axis], [image], {}),
        Operator(conv.name, [image, *conv.inputs[1:]], [sums] if is_signal else end.outputs, dilated),
        *[Operator("SQUEEZE", [sums], end.outputs, {"SqueezeDims": [1]})] * is_signal,
    ]
