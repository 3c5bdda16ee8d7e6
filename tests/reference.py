"""Sprat's models written again with PyTorch's operations, in float64: the independent answer."""

import itertools

import numpy as np
import scipy.fft
import torch
import torch.nn.functional as F

import sprat
from sprat import nn

torch.set_num_threads(1)


class Twin:
    """Starts from a copy of the model's weights. `weights` is in the order of `collect_params`."""

    def __init__(self, model):
        self.model, self.copies = model, {}
        self.weights = [self.copy(weight).requires_grad_() for weight, _ in model.collect_params()]

    def copy(self, array):
        if array is not None and id(array) not in self.copies:
            self.copies[id(array)] = torch.tensor(array, dtype=torch.float64)
        return None if array is None else self.copies[id(array)]

    def __call__(self, x, training=True):
        return self.apply(self.model, torch.as_tensor(x, dtype=torch.float64), training)

    def chain(self, layers, x, training):
        for layer in layers:
            x = self.apply(layer, x, training)
        return x

    def apply(self, layer, x, training):
        w, b = (self.copy(getattr(layer, name, None)) for name in ("weight", "bias"))
        if hasattr(layer, "in_torch"):
            return layer.in_torch(x, w)
        match layer:
            case nn.Sequential():
                return self.chain(layer, x, training)
            case nn.Residual():
                return self.chain(layer.layers, x, training) + self.chain(layer.shortcut, x, training)
            case nn.Dense():
                return F.linear(x, w.T, b)
            case nn.Conv1D() | nn.Conv2D():
                return convolve(layer, x, w, b)
            case nn.ConvTranspose1D() | nn.ConvTranspose2D():
                return convolve_transposed(layer, x, w, b)
            case nn.GRU() | nn.LSTM():
                return self.recur(layer, x)
            case nn.Embedding():
                return F.embedding(x.long(), w)
            case nn.Upsample():
                return F.interpolate(x.movedim(-1, 1), scale_factor=layer.factor).movedim(1, -1)
            case nn.GlobalMaxPool():
                return x.flatten(1, -2).max(1).values
            case nn.MaxPool1D() | nn.MaxPool2D() | nn.AvgPool1D() | nn.AvgPool2D():
                name = type(layer).__name__.lower().replace("pool", "_pool")
                return getattr(F, name)(x.movedim(-1, 1), layer.size, layer.stride).movedim(1, -1)
            case nn.GlobalAvgPool():
                return x.flatten(1, -2).mean(1)
            case nn.Flatten():
                return x.flatten(1)
            case nn.Reshape():
                return x.reshape(len(x), *layer.shape)
            case nn.Bins():
                picked, edges = x[:, layer.columns], torch.tensor(layer.edges, dtype=x.dtype).T
                ramps = [((picked - a) / (b - a)).clamp(0, 1) for a, b in itertools.pairwise(edges)]
                return torch.cat([x, *ramps], 1)
            case nn.OneHotEmbedding():
                parts = list(x.tensor_split([end for span in layer.spans for end in span], 1))
                tables = w.split([stop - start for start, stop in layer.spans])
                parts[1::2] = map(torch.matmul, parts[1::2], tables)
                return torch.cat(parts, 1)
            case nn.Standardize():
                x = x if layer.low is None else x.clamp(self.copy(layer.low), self.copy(layer.high))
                return (x - self.copy(layer.mean)) / self.copy(layer.std)
            case nn.BatchNorm():
                running = self.copy(layer.running_mean), self.copy(layer.running_var)
                learning = training and layer.trainable and x[..., 0].numel() > 1
                return F.batch_norm(x.movedim(-1, 1), *running, w, b, learning).movedim(1, -1)
            case nn.RMSNorm():
                return F.rms_norm(x, w.shape, w, torch.finfo(torch.float32).eps)
            case nn.LayerNorm():
                return F.layer_norm(x, w.shape, w, b)
            case nn.Attention():
                return self.attend(layer, x.transpose(0, 1)).transpose(0, 1)
            case nn.Dropout() if not training:
                return x
            case nn.Patches():
                squares = (
                    x.reshape(*x.shape[:3], -1).unfold(1, *[layer.size] * 2).unfold(2, *[layer.size] * 2)
                )
                return squares.movedim(3, -1).flatten(3).flatten(1, 2)
            case nn.Positions():
                return x + w
            case nn.ClassToken():
                return torch.cat([w.expand(len(x), 1, -1), x], 1)
            case nn.FirstToken():
                return x[:, 0]
            case nn.LeakyReLU():
                return F.leaky_relu(x, layer.slope)
            case nn.Clip():
                return F.hardtanh(x, layer.low, layer.high)
            case nn.GELU():
                return F.gelu(x, approximate="tanh")
            case nn.Softmax():
                return x.softmax(-1)
            case nn.RelativeLevel():
                return F.relu(x - x.amax((1, 2), keepdim=True).clamp(layer.least_peak) + layer.span)
            case nn.Spectrogram() | nn.LogMel() | nn.BandPower():
                return spectra(layer, x)
        return getattr(F, type(layer).__name__.lower())(x)

    def recur(self, layer, x):
        kind = getattr(torch.nn, type(layer).__name__)
        module = kind(layer.in_features, layer.hidden, batch_first=True, bidirectional=layer.bidirectional)
        names = {
            "weight_ih": "weight",
            "weight_hh": "recurrent_weight",
            "bias_ih": "bias",
            "bias_hh": "recurrent_bias",
        }
        weights = {
            f"{theirs}_l0{suffix}": self.copy(getattr(layer, prefix + ours)).t()
            for prefix, suffix in [("", ""), ("reverse_", "_reverse")][: 1 + layer.bidirectional]
            for theirs, ours in names.items()
        }
        steps, last = torch.func.functional_call(module.double(), weights, x)
        return steps if layer.sequence else torch.cat(list(last[0] if isinstance(last, tuple) else last), -1)

    def attend(self, layer, x, mask=None):
        qkv, qkv_bias, out, out_bias = map(
            self.copy, (layer.qkv_weight, layer.qkv_bias, layer.out_weight, layer.out_bias)
        )
        sizes = layer.embed_dim, layer.num_heads
        masks = {
            "key_padding_mask": None if mask is None else ~torch.as_tensor(mask),
            "attn_mask": ~torch.ones(len(x), len(x), dtype=bool).tril() if layer.causal else None,
        }
        return F.multi_head_attention_forward(
            x, x, x, *sizes, qkv.T, qkv_bias, None, None, False, 0, out.T, out_bias, **masks
        )[0]


def convolve(layer, x, w, b):
    axes = w.ndim - 2
    x = (x if x.ndim == w.ndim else x[..., None]).movedim(-1, 1)
    padding = 0 if isinstance(layer.padding, str) else layer.padding
    if layer.padding == "same":  # TensorFlow's rule, which PyTorch shares but allows for stride 1 only
        sizes, strides = np.array(x.shape[2:]), np.array(layer.stride)
        reach = (np.array(w.shape[:axes]) - 1) * layer.dilation + 1
        zeros = np.maximum((-(-sizes // strides) - 1) * strides + reach - sizes, 0)
        x = F.pad(x, [int(n) for z in zeros[::-1] for n in (z // 2, z - z // 2)])
    if np.ndim(padding) == 2:
        x, padding = F.pad(x, sum(padding[::-1], ())), 0
    if layer.padding == "causal":
        x = F.pad(x, [(len(w) - 1) * layer.dilation, 0])
    function = F.conv1d if axes == 1 else F.conv2d
    weight = w.permute(-1, -2, *range(axes)).clone(memory_format=torch.contiguous_format)
    return function(x, weight, b, layer.stride, padding, layer.dilation, layer.groups).movedim(1, -1)


def convolve_transposed(layer, x, w, b):
    axes, padding = w.ndim - 2, 0 if isinstance(layer.padding, str) else layer.padding
    function, weight = getattr(F, f"conv_transpose{axes}d"), w.permute(-2, -1, *range(axes)).contiguous()
    y = function(x.movedim(-1, 1), weight, b, layer.stride, padding, layer.output_padding).movedim(1, -1)
    for axis in range(1, axes + 1) if layer.padding == "same" else ():
        wanted = x.shape[axis] * np.broadcast_to(layer.stride, axes)[axis - 1]
        y = y.narrow(axis, (y.shape[axis] - wanted) // 2, wanted)
    return y


def spectra(layer, x):
    def power(x, frame, hop):
        window = torch.hann_window(frame, dtype=torch.float64)
        return torch.fft.rfft(x.unfold(1, frame, hop) * window).abs() ** 2

    if isinstance(layer, nn.BandPower):
        bins = power(x - x.mean(1, keepdim=True), x.shape[1], 1)[:, 0, :, 1:]
        runs = bins.tensor_split([k * bins.shape[-1] // layer.bands for k in range(1, layer.bands)], -1)
        return (torch.stack([run.mean(-1) for run in runs], 1) + 1e-12).log().flatten(1)
    y = power(x, layer.frame, layer.hop)
    if isinstance(layer, nn.LogMel):
        ends = [2595 * np.log10(1 + hertz / 700) for hertz in (layer.low, layer.high or layer.rate / 2)]
        edges = 700 * (10 ** (np.linspace(*ends, layer.bands + 2) / 2595) - 1)
        past = np.arange(y.shape[-1])[:, None] * layer.rate / layer.frame - edges
        triangles = np.minimum(past[:, :-2] / np.diff(edges)[:-1], -past[:, 2:] / np.diff(edges)[1:]).clip(0)
        y = (y @ torch.tensor(triangles) + 1e-6).log()
    if isinstance(layer, nn.MFCC):
        y = y @ torch.tensor(scipy.fft.dct(np.eye(layer.bands), norm="ortho")[:, : layer.coefficients])
    return y.transpose(2, 3).flatten(2)


def assert_close(found, wanted, tolerance=2e-5):
    """Within a fraction of the largest wanted value, or of 1 if all are smaller."""
    wanted = wanted.detach().numpy() if isinstance(wanted, torch.Tensor) else np.asarray(wanted)
    assert np.shape(found) == wanted.shape
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * max(1, np.abs(wanted).max()))


def randomise(model, rng):
    """Biases of zero and weights of one would hide mistakes."""
    for weight, _ in model.collect_params():
        weight += rng.normal(0, 0.1 if weight.ndim == 1 else 0.01, weight.shape).astype(np.float32)
    for _, layer in model.walk():
        if isinstance(layer, nn.BatchNorm):
            layer.running_mean, layer.running_var = rng.uniform(0.5, 1.5, (2, layer.channels))
    return model


def assert_passes_agree(model, x, rng, training=True):
    twin, inputs = Twin(model), torch.tensor(x, dtype=torch.float64, requires_grad=True)
    wanted = twin(inputs, training)
    assert_close(model.forward(x, training), wanted)
    dy = rng.standard_normal(wanted.shape, np.float32)
    wanted.backward(torch.tensor(dy, dtype=torch.float64))
    assert_close(model.backward(dy), inputs.grad)
    for (_, gradient), weight in zip(model.collect_params(), twin.weights, strict=True):
        assert_close(gradient, weight.grad, 1e-4)
    for _, layer in model.walk():
        if isinstance(layer, nn.BatchNorm):
            assert_close(layer.running_mean, twin.copy(layer.running_mean))
            assert_close(layer.running_var, twin.copy(layer.running_var))


OPTIMIZERS = {
    "SGD": {"lr": 0.01, "momentum": 0.9, "weight_decay": 0.01},
    "plain SGD": {"lr": 0.01},
    # A larger eps keeps Adam from blowing up rounding noise where a gradient is zero, as before a norm.
    "Adam": {"lr": 0.002, "eps": 1e-4, "weight_decay": 0.01},
    "AdamW": {"lr": 0.002, "eps": 1e-4, "weight_decay": 0.1, "betas": (0.8, 0.99)},
}


def torch_loss(name, z, y, label_smoothing=0.0, class_weights=None):
    y = torch.as_tensor(y)
    weights = None if class_weights is None else torch.tensor(class_weights, dtype=torch.float64)
    if name == "cross_entropy":
        targets = y.double() if y.shape == z.shape else y
        return F.cross_entropy(
            z.flatten(0, -2), targets.flatten(0, z.ndim - 2), weights, label_smoothing=label_smoothing
        )
    y = y.double().reshape(z.shape)
    if name == "binary_cross_entropy":
        smoothed = y * (1 - label_smoothing) + label_smoothing / 2
        return F.binary_cross_entropy_with_logits(z, smoothed, None if weights is None else weights[y.long()])
    return {"mse": F.mse_loss, "mae": F.l1_loss}[name](z, y)


def assert_training_agrees(model, x, y, batch, optimizer, loss="cross_entropy", clip_norm=None, **options):
    """Four epochs of three batches, the last of them short."""
    twin, kind, settings = Twin(model), optimizer.split()[-1], OPTIMIZERS[optimizer]
    theirs, losses = getattr(torch.optim, kind)(twin.weights, **settings), []
    for start in [*range(0, len(x), batch)] * 4:
        theirs.zero_grad()
        value = torch_loss(loss, twin(x[start : start + batch]), y[start : start + batch], **options)
        value.backward()
        if clip_norm:
            torch.nn.utils.clip_grad_norm_(twin.weights, clip_norm)
        theirs.step()
        losses += [value.item()] * len(x[start : start + batch])
    trainer = sprat.Trainer(model, getattr(sprat, kind)(**settings), loss, clip_norm=clip_norm, **options)
    history = trainer.fit((x, y), 4, batch, shuffle=False, progress=False)
    for (weight, _), wanted in zip(model.collect_params(), twin.weights, strict=True):
        assert_close(weight, wanted, 1e-4)
    if "class_weights" not in options:
        assert_close(history.loss, np.reshape(losses, (4, -1)).mean(1), 1e-4)
    assert_close(trainer.evaluate((x, y)).loss, torch_loss(loss, twin(x, training=False), y, **options), 1e-4)
