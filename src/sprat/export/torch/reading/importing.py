"""`from_torch`: finding the form of a module's inputs, recording it, and checking the result."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sprat import nn
from sprat.export.reading.assembling import assembled
from sprat.export.reading.steps import Order, Step
from sprat.export.reading.views import BATCH, Unsupported, View
from sprat.export.torch.reading.checking import check_agreement
from sprat.export.torch.reading.forms import Form, OtherForm
from sprat.export.torch.reading.recorder import Recorder
from sprat.export.torch.reading.running import Recording, predicting, tensors_in
from sprat.graph.running.runner import Shapes
from sprat.nn.shapes import check_samples

_HINT = "input_shape has no batch and the channels last, as in (128, 6) for a convolution's (6, 128)."


def model_of(module: Any, shapes: Shapes, channels_first: bool) -> nn.Module:
    module = getattr(module, "_orig_mod", module)  # inside torch.compile's
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"Expected a torch.nn.Module, not {type(module).__name__}.")
    if any(isinstance(inner, torch.jit.ScriptModule) for inner in module.modules()):
        raise TypeError("TorchScript hides its calls. Give the module that it was made from.")
    check_samples(shapes, takes_numbers=True)
    forms = [_channels_first(Form(shape)) if channels_first else Form(shape) for shape in shapes]
    like = next(
        (x for x in (*module.parameters(), *module.buffers()) if x.is_floating_point()), torch.zeros(())
    )
    with predicting(module), torch.inference_mode(False), torch.enable_grad():
        while True:
            try:
                model, orders = _attempt(module, forms, like)
                break
            except OtherForm as other:
                forms[other.number] = replace(forms[other.number], **other.changes)
        check_agreement(model, module, forms, orders, like)
    # After a new head or stem, the old class names and columns would be wrong.
    if getattr(module, "sprat_shapes", None) == (shapes, [y.shape for y in model.graph(shapes).outputs]):
        vars(model).update(copy.deepcopy(getattr(module, "sprat_facts", {})))
    return model


def _channels_first(form: Form) -> Form:
    return form if form.positions or form.time_first else replace(form, positions=max(len(form.shape) - 1, 0))


def _time_first(form: Form) -> Form:
    return form if form.positions or not form.shape else replace(form, time_first=True)


def _attempt(module: Any, forms: Sequence[Form], like: torch.Tensor) -> tuple[nn.Module, list[Order]]:
    """What comes before the call that shows an input's order may rely on it, so others are tried too."""
    try:
        return _recorded(module, forms, forms, like)
    except ValueError:
        for guess in _channels_first, _time_first:
            with suppress(ValueError):
                _recorded(module, forms, list(map(guess, forms)), like)
        raise


def _recorded(
    module: Any, known: Sequence[Form], forms: Sequence[Form], like: torch.Tensor
) -> tuple[nn.Module, list[Order]]:
    r = Recorder(module, known)
    recording = Recording(module, r)
    inputs = [form.tensor(np.zeros((BATCH, *form.shape), np.float32), like) for form in forms]
    for number, (x, step, form) in enumerate(zip(inputs, r.inputs, forms, strict=True)):
        r.keep(x, View.of(step, x.shape, form.order, origin=number, channels_first=form.positions > 0))
    try:
        result = recording.run(inputs)
        with torch.no_grad():
            views = [r.view(y) for y in tensors_in(result)]
        if not views or any(view.batch is None for view in views):
            raise Unsupported("must return tensors that each have a value for every sample.")
        outputs = list(map(_output, views))
    except Unsupported as error:
        raise ValueError(f"{recording.place} {error}") from None
    except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
        raise ValueError(
            f"{recording.place} cannot run on samples of this shape: {error}. {_HINT}"
        ) from error
    members = dict(sorted(r.members.items(), key=lambda item: r.place_of(item[1])))
    name = "Module" if type(module) is torch.nn.Sequential else type(module).__name__
    model = assembled(name, members, r.inputs, outputs, not torch.is_tensor(result))
    return model, [view.usual_order for view in views]


def _output(view: View) -> Step:
    """What has been pooled over all positions stays without their axes."""
    is_pooled = view.channels_first and view.step.note.node.shape == view.shape[1:2]
    return view.step if is_pooled else view.arranged(view.usual_order)
