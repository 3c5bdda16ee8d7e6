"""Random models at awkward sizes, and a way to force each path through the engine."""

from collections import OrderedDict
from dataclasses import replace

from sprat import nn
from sprat.compiler.target import runnable_targets
from sprat.graph.lowering import estimate
from sprat.graph.lowering.layout import Layout
from sprat.graph.running.likeness import SHELF

AWKWARD = 1, 7, 17
ACTIVATIONS = nn.ReLU, nn.ReLU, nn.LeakyReLU, nn.Sigmoid, nn.Tanh, nn.GELU, nn.SiLU


def force(monkeypatch, target, sample_lanes, shards, helpers=0):
    """Compile for this target and layout, whatever the estimates say."""

    def layout(self, batch):
        width = target.lanes if sample_lanes else 1
        return Layout(shards, -(-batch // (width * shards)), width, helpers)

    monkeypatch.setattr(SHELF, "_kept", OrderedDict())
    monkeypatch.setattr(estimate, "host_target", lambda: target)
    monkeypatch.setattr(estimate.Estimate, "layout", layout)


def in_single_groups(self, layout):
    """In the place of `Estimate.in_rounds`."""
    return layout if layout.helpers else layout._replace(groups=1, rounds=layout.groups)


def targets():
    """Those that this CPU runs, and the other register files, which LLVM maps onto its own."""
    found = runnable_targets()
    best = next(iter(found.values()))
    shapes = {"avx512": (16, 32), "avx2": (8, 16), "neon": (4, 32)}
    mapped = [
        replace(best, name=f"like-{name}", lanes=n, registers=r)
        for name, (n, r) in shapes.items()
        if name not in found
    ]
    return [*found.values(), *mapped]


def random_stack(rng, outputs=7):
    """A model that ends in a dense layer, and the shape of its samples."""

    def pick(*options):
        return options[rng.integers(len(options))]

    axes = pick(0, 1, 1, 2, 2)
    input_shape = (*[pick(7, 12, 17) * (3 - axes) for _ in range(axes)], pick(*AWKWARD, 8))
    model = nn.Sequential(seed=int(rng.integers(1000)))
    for _ in range(pick(1, 2, 3)):
        shape = model.output_shape(input_shape)
        width, room = shape[-1], min(shape[:-1], default=0)
        conv, pools = (
            (None, nn.Conv1D, nn.Conv2D)[axes],
            ((), (nn.MaxPool1D, nn.AvgPool1D), (nn.MaxPool2D, nn.AvgPool2D))[axes],
        )
        if axes and rng.random() < 0.8:
            size, groups = pick(1, 2, 3, 3, 5), pick(1, 1, 1, width)
            padding = pick(0, 1, "same") if room > 2 * size else "same"
            out = pick(*AWKWARD, 24) if groups == 1 else width * pick(1, 2)
            model.add(
                conv(
                    width,
                    out,
                    size,
                    stride=pick(1, 1, 2),
                    padding=padding,
                    dilation=pick(1, 1, 2),
                    groups=groups,
                    bias=pick(True, True, False),
                )
            )
        elif axes == 1 and width > 1 and rng.random() < 0.5:
            model.add(nn.Residual(nn.LayerNorm(width), nn.Attention(width, pick(1, width))))
        else:
            model.add(nn.Dense(width, pick(*AWKWARD, 40), bias=pick(True, False)))
        shape = model.output_shape(input_shape)
        if shape[-1] > 1 and rng.random() < 0.3:
            model.add(pick(nn.BatchNorm, nn.BatchNorm, nn.LayerNorm, nn.RMSNorm)(shape[-1]))
        model.add(pick(*ACTIVATIONS)())
        if axes and min(shape[:-1]) >= 3 and rng.random() < 0.6:
            model.add(pick(pools[0], *pools)(pick(2, 2, 3), pick(None, None, None, 1)))
    model.add(nn.GlobalAvgPool() if axes and rng.random() < 0.3 else nn.Flatten())
    return model.add(nn.Dense(model.output_shape(input_shape)[0], outputs)), input_shape
