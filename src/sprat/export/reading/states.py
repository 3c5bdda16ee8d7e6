"""The last state of a recurrent layer, which is recorded as giving every step's."""

from typing import Any

import numpy as np

from sprat import nn
from sprat.export.reading.steps import Step


def last_state(states: Any) -> Any:
    """A reverse pass ends at the first step."""
    if not (layer := states.node.uses[0].layer).bidirectional:
        return states[:, -1]
    return np.concatenate([states[:, -1, : layer.hidden], states[:, 0, layer.hidden :]], axis=-1)


def is_final(step: Step, time: int) -> bool:
    """Whether the step's value at this time is a recurrent layer's last state."""
    is_forward = isinstance(step.action, nn.GRU | nn.LSTM) and not step.action.bidirectional
    return is_forward and time == step.note.shape[1] - 1
