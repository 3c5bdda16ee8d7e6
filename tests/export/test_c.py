"""Exported C, compiled strictly and run under the sanitizers."""

import os
import re

import numpy as np
import pytest
from export.models import BUILDERS, ENDINGS, FLOAT_ONLY, answers, build
from export.tools import SANITIZERS, STRICT, board, classify_here, need, run_here
from layer_table import BUILT_IN
from reference import randomise
from stacks import random_stack

import sprat
from sprat import nn

UNDER_BOTH_COMPILERS = "mlp", "har", "batch-norm", "ds-cnn", "resnet-8", "vit"


def compilers(name):
    return ("gcc", "clang") if name in UNDER_BOTH_COMPILERS else ("gcc",)


def test_the_models_hold_every_layer():
    found = {
        type(layer)
        for name in (
            "image-layers",
            "token-layers",
            "sequence-layers",
            "spectral-layers",
            "bins",
            "one-hot-embedding",
        )
        for _, layer in build(name)[0].walk()
    }
    assert found == BUILT_IN


def marked(names):
    large = "batch-norm", "ds-cnn", "resnet-8", "vit"
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in large)) for name in names]


@pytest.mark.parametrize("name", marked(BUILDERS | ENDINGS))
def test_float_agrees_with_python(name, tmp_path):
    model, x = build(name, 2)
    sprat.export_c(model, tmp_path, name="net")
    for compiler in compilers(name):
        outputs, labels = classify_here(tmp_path, x, compiler)
        np.testing.assert_allclose(outputs, answers(model, x).reshape(2, -1), atol=1e-4, rtol=0)
        wanted = np.zeros(2) if model.task == "values" else model.predict(x).reshape(2, -1)[:, 0]
        assert labels.tolist() == wanted.tolist()


@pytest.mark.parametrize("name", marked(name for name in BUILDERS if name not in FLOAT_ONLY))
def test_int8_gives_the_bits_of_python_and_stays_near_float(name, tmp_path):
    model, x = build(name, 8)
    export = sprat.export_c(model, tmp_path, name="net", int8=x)
    np.testing.assert_allclose(export.outputs(x), answers(model, x), atol=0.06, rtol=0)
    x = np.stack([x[0], x[1] * 1e30])  # far outside the calibrated range too
    for compiler in compilers(name):
        assert classify_here(tmp_path, x, compiler)[0].tobytes() == export.outputs(x).tobytes()


@pytest.mark.parametrize("name", ["image-layers", "binary", "values"])
@pytest.mark.slow
def test_int8_bits_survive_an_optimizer_that_fuses_multiply_adds(name, tmp_path):
    model, x = build(name, 300)
    export = sprat.export_c(model, tmp_path, name="net", int8=x)
    outputs, _ = classify_here(tmp_path, x, "gcc", ["-O3", "-march=native", "-ffp-contract=fast"])
    assert outputs.tobytes() == export.outputs(x).tobytes()


@pytest.mark.parametrize("seed", range(4))
def test_random_stacks_at_awkward_sizes(seed, tmp_path):
    rng = np.random.default_rng(seed)
    model, model.input_shape = random_stack(rng)
    x = rng.standard_normal((2, *model.input_shape), np.float32)
    sprat.export_c(randomise(model, rng), tmp_path, name="net")
    np.testing.assert_allclose(classify_here(tmp_path, x)[0], model.predict_proba(x), atol=1e-4, rtol=0)


def test_loops_and_buffers_are_named_after_what_they_hold():
    model = nn.Sequential(nn.Conv2D(8, 8, 3, padding=1), nn.MaxPool2D(2), input_shape=(16, 16, 8))
    source = sprat.export_c(model, None, name="net").source
    assert {"row", "col", "c", "out", "tap"} <= set(re.findall(r"for \(int32_t ([a-z]+)", source))
    assert {"x_copy", "sums"} <= set(re.findall(r"(\w+) = \(float \*\)workspace", source))


def test_scaling_is_inside_and_its_range_is_stated(tmp_path):
    model = nn.Sequential(nn.Standardize([1000, -5], [10, 0.5]), input_shape=(2,))
    model.task, model.metadata["input"] = "values", {"names": ["pressure", "tilt"]}
    header = sprat.export_c(model, tmp_path, name="net").header
    assert classify_here(tmp_path, [[1020, -6]])[0].tolist() == [[2, -2]]
    assert "0: pressure 970 to 1030" in header
    assert "1: tilt -6.5 to -3.5" in header


def test_the_arena_has_no_slack(tmp_path):
    model, x = build("har", 2)
    size = sprat.export_c(model, tmp_path, name="net", int8=x).arena_bytes
    header = tmp_path / "net.h"
    header.write_text(header.read_text().replace(f"ARENA_BYTES {size}", f"ARENA_BYTES {size - 16}"))
    with pytest.raises(RuntimeError, match="heap-buffer-overflow"):
        classify_here(tmp_path, x)


@pytest.mark.parametrize("int8", [False, True])
def test_the_selftest_notices_a_wrong_weight(int8, tmp_path):
    model, x = build("mlp", 50)
    source = sprat.export_c(model, tmp_path, name="net", int8=x if int8 else None).source
    (tmp_path / "net.c").write_text(
        re.sub(r"(dense3_(?:b|w_scale)\[\d+\] \w+ = \{\s+)[^,]+", r"\g<1>1", source)
    )
    with pytest.raises(RuntimeError, match="self-test failed"):
        classify_here(tmp_path, x, flags=[])


def test_two_models_link_into_a_cpp_program_and_keep_no_state(tmp_path):
    need("gcc", "g++", "nm")
    model, x = build("mlp", 50)
    sprat.export_c(model, tmp_path, name="first", trainable=True)
    sprat.export_c(model, tmp_path, name="Second", int8=x)
    board.execute(["gcc", *STRICT, "-O2", "-fno-pic", "-c", "first.c", "Second.c"], tmp_path)
    for name in "first", "Second":
        symbols = [line.split()[-2:] for line in board.execute(["nm", f"{name}.o"], tmp_path).splitlines()]
        assert {kind for kind, _ in symbols} <= set("tTrRU")  # code and constants, but no variables
        assert all(symbol.startswith(f"{name}_") for kind, symbol in symbols if kind in "TR")
        assert {symbol for kind, symbol in symbols if kind == "U"} <= {
            *("memcpy", "memmove", "memset", "sqrtf", "__stack_chk_fail", "__stack_chk_guard")
        }
    (tmp_path / "main.cpp").write_text("""
        #include "first.h"
        #include "Second.h"
        alignas(16) static char arena[FIRST_ARENA_BYTES + SECOND_ARENA_BYTES];
        int main() { return first_selftest(arena) + Second_selftest(arena) + (first_classes[4][0] != '4'); }
        static_assert(sizeof first_classes == FIRST_CLASS_COUNT * sizeof(char *), "");
    """)
    board.execute(["g++", "-Wall", "-Werror", "-no-pie", "main.cpp", "first.o", "Second.o"], tmp_path)
    assert board.execute(["./a.out"], tmp_path) == ""


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_users_text_stays_text(compiler, tmp_path):
    names = [
        'say "hi"',
        "a */ b /* c",
        "what??/",
        "???=",
        "épée 走る",
        "back\\",
        "two\nlines\t1",
        "é1",
        "%s",
        "",
    ]
    model = nn.MLP([len(names), len(names)])
    model.classes, model.metadata["input"] = names, {"names": names, "note": "*\\\n/ #error\u202e ??/"}
    sprat.export_c(model, tmp_path, name="net")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "net.h"
        int main(void) { for (int i = 0; i < NET_CLASS_COUNT; i++) printf("%s|", net_classes[i]); }\n""")
    assert run_here(compiler, tmp_path, "main.c", "net.c", *SANITIZERS) == "|".join(names) + "|"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flag", ["-ffast-math", "-funsafe-math-optimizations"])
def test_loose_arithmetic_is_refused_or_harmless(compiler, flag, tmp_path):
    model, x = build("mlp")
    sprat.export_c(model, tmp_path, name="net")
    try:
        outputs, _ = classify_here(tmp_path, x, compiler, ["-O2", flag])
    except RuntimeError as error:
        assert "without -ffast-math" in str(error)
    else:
        assert flag != "-ffast-math"
        np.testing.assert_allclose(outputs, model.predict_proba(x), atol=1e-4)


def test_training_refuses_a_compiler_that_would_drop_its_check_for_nan(tmp_path):
    sprat.export_c(nn.MLP([2, 2]), tmp_path, name="net", trainable=True)
    with pytest.raises(RuntimeError, match="without -ffinite-math-only"):
        run_here("gcc", tmp_path, "-ffinite-math-only", "net.c")


def test_batch_norm_is_folded_and_the_model_is_unchanged():
    model, x = build("batch-norm")
    before = model.predict_proba(x)
    export = sprat.export_c(model, None, name="net")
    assert "batch_norm" not in export.source
    assert export.weight_bytes == 4 * (5 * (6 * 24 + 24 * 32 + 32 * 48 + 48 * 48) + 152 + 49 * 6)
    assert export.source == sprat.export_c(model, None, name="net").source
    assert model.predict_proba(x).tobytes() == before.tobytes()


def test_only_earlier_exports_are_overwritten(tmp_path):
    model, _ = build("mlp")
    for _ in range(2):
        sprat.export_c(model, tmp_path / "new/folder", name="net")
    (tmp_path / "main.c").write_text("int main(void) {}")
    with pytest.raises(FileExistsError, match="not an earlier export"):
        sprat.export_c(model, tmp_path, name="main")
    assert (tmp_path / "main.c").read_text() == "int main(void) {}"
    assert not (tmp_path / "main.h").exists()


def test_a_full_disk_leaves_the_earlier_export_whole(tmp_path, monkeypatch):
    def fsync(descriptor):
        if os.fstat(descriptor).st_size == len(later.header):
            raise OSError("No space left on device")

    sprat.export_c(nn.MLP([2, 2]), tmp_path, name="net")
    before = {path: path.read_text() for path in tmp_path.iterdir()}
    later = sprat.export_c(nn.MLP([2, 9, 3]), None, name="net")
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        later.write(tmp_path)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == before


def test_a_header_with_other_sizes_does_not_compile(tmp_path):
    sprat.export_c(nn.MLP([2, 90, 2]), tmp_path, name="net")
    (tmp_path / "net.h").write_text(sprat.export_c(nn.MLP([2, 3, 2]), None, name="net").header)
    with pytest.raises(RuntimeError, match="different exports"):
        run_here("gcc", tmp_path, "-fsyntax-only", "net.c")


def test_a_header_for_other_inputs_of_equal_size_does_not_compile(tmp_path):
    model = nn.MLP([2, 2])
    model.metadata["input"] = {"names": ["x", "y"]}
    sprat.export_c(model, tmp_path, name="net")
    model.metadata["input"] = {"names": ["y", "x"]}
    (tmp_path / "net.h").write_text(sprat.export_c(model, None, name="net").header)
    with pytest.raises(RuntimeError, match="different exports"):
        run_here("gcc", tmp_path, "-fsyntax-only", "net.c")


def test_outputs_stay_those_of_the_exported_weights():
    model, x = build("mlp")
    export, wanted = sprat.export_c(model, None, name="net"), model.predict_proba(x)
    model[0].weight[...] = 0
    np.testing.assert_array_equal(export.outputs(x), wanted)


@pytest.mark.parametrize("name", ["", "2fast", "my model", "../up", "é", "net\n", "math", None])
def test_bad_names_are_refused(name, tmp_path):
    with pytest.raises(ValueError, match="name"):
        sprat.export_c(build("mlp")[0], tmp_path, name=name)


class InPython(nn.Layer):
    def forward(self, x):
        return x


@pytest.mark.parametrize(
    "export",
    [lambda m, at: sprat.export_c(m, at, name="net"), sprat.export_onnx, lambda m, _: sprat.to_torch(m)],
)
def test_unfit_models_are_refused(export, tmp_path):
    with pytest.raises(ValueError, match="input_shape"):
        export(nn.Sequential(nn.Dense(2, 2)), tmp_path / "out")
    with pytest.raises(TypeError, match=r"Layer 1 \(InPython\)"):
        export(nn.Sequential(nn.Dense(2, 2), InPython(), input_shape=2), tmp_path / "out")
    model = nn.MLP([2, 2])
    model[0].bias[1] = np.nan
    with pytest.raises(ValueError, match=r"0\.bias is not finite"):
        export(model, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_mask_may_be_infinite(tmp_path):
    mask, x = np.array([0, -np.inf, 0]), np.float32([[1, 9, 2]])
    model = nn.Sequential(nn.Lambda(lambda x: sprat.ops.softmax(x + mask)), input_shape=3)
    sprat.export_c(model, tmp_path, name="net")
    np.testing.assert_allclose(classify_here(tmp_path, x)[0], sprat.ops.softmax(x + mask), atol=1e-6)
