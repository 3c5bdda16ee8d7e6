"""ONNX Runtime, with all graph optimisations, on one thread or all.

It gets PyTorch's export for exactly this batch size, with the input already channels-first.
"""

import io
import warnings
from functools import partial

import onnxruntime
import torch

from benchmarks.peers import repeated
from benchmarks.peers.pytorch import model_and_input
from sprat.compiler.cpus import usable_cpus


def predictor(graph, feed, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return repeated(partial(onnxruntime.InferenceSession(graph, options).run, None, feed))


def variants(workload, call, x, y):
    if call != "predict":
        return {}
    (module, inputs), file = model_and_input(workload, x), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), (inputs,), file, input_names=["x"], dynamo=False)
    return {
        f"ONNX Runtime, {n} thread{'s' * (n > 1)}": partial(
            predictor, file.getvalue(), {"x": inputs.numpy()}, n
        )
        for n in sorted({1, usable_cpus()})
    }
