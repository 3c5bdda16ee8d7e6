import functools
import gc
import weakref

import numpy as np
from robustness.fuzzing import script, succeeded

from sprat import nn
from sprat.compiler import jit
from sprat.graph import node


def test_threads_and_forks_share_a_model(tmp_path):
    succeeded(script("crowded", SPRAT_CACHE=str(tmp_path)))


def test_machine_code_goes_with_its_last_model_and_no_sooner(monkeypatch):
    monkeypatch.setattr(jit, "_loaded", type(jit._loaded)())
    x, kept, dropped = np.ones((1, 3), np.float32), nn.MLP([3, 5]), nn.MLP([3, 6])
    before = kept.forward(x)
    jit._loaded.clear()
    dropped.forward(x)
    engine = weakref.ref(next(iter(jit._loaded.values())).owner)
    monkeypatch.setattr(jit, "MOST_LOADED", 0)
    nn.MLP([3, 7]).forward(x)
    del dropped
    gc.collect()
    assert engine() is None and np.array_equal(kept.forward(x), before)


def test_no_property_of_a_graph_has_a_lock_for_a_fork_to_inherit():
    """Python 3.11's cached_property has one for each class, which a forked child would wait on for ever."""
    for kind in node.Use, node.Node, node.Graph:
        assert functools.cached_property not in map(type, vars(kind).values())
