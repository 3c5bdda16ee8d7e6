"""Keras on TensorFlow, for the nets on images: a whole epoch an execution, with XLA or without."""

from functools import partial

import keras
from keras import layers as kl

from sprat import nn


def chain(layers, x):
    for layer in layers:
        if isinstance(layer, nn.Residual):
            x = chain(layer.layers, x) + chain(layer.shortcut, x)
        else:
            x = convert(layer)(x)
    return x


def convert(layer):
    match layer:
        case nn.Dense():
            return kl.Dense(layer.out_features)
        case nn.Conv2D():
            options = {
                "strides": layer.stride,
                "padding": layer.padding or "valid",
                "use_bias": layer.bias is not None,
            }
            if layer.groups > 1:
                return kl.DepthwiseConv2D(layer.kernel_size, **options)
            return kl.Conv2D(layer.out_channels, layer.kernel_size, **options)
        case nn.MaxPool2D():
            return kl.MaxPool2D(layer.size)
    simple = {nn.ReLU: kl.ReLU, nn.Flatten: kl.Flatten, nn.BatchNorm: kl.BatchNormalization}
    return (simple | {nn.GlobalAvgPool: kl.GlobalAveragePooling2D})[type(layer)]()


def trainer(workload, x, y, xla):
    inputs = keras.Input(workload.shape)
    model = keras.Model(inputs, chain(workload.model(), inputs))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, jit_compile=xla, steps_per_execution=len(x) // workload.batch)
    return lambda epochs: model.fit(x, y, batch_size=workload.batch, epochs=epochs, verbose=0)


def variants(workload, call, x, y):
    ways = {"Keras": False, "Keras, XLA": True} if call == "fit" and x.ndim == 4 else {}
    return {name: partial(trainer, workload, x, y, xla) for name, xla in ways.items()}
