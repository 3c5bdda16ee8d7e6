"""Layers and models."""

from sprat.nn import runner  # noqa: F401 (a fork during its import on first use would hang)
from sprat.nn.activations import GELU, LeakyReLU, ReLU, Sigmoid, SiLU, Softmax, Tanh
from sprat.nn.attention import Attention
from sprat.nn.conv import Conv1D, Conv2D
from sprat.nn.dense import Dense
from sprat.nn.dropout import Dropout
from sprat.nn.layer import Layer
from sprat.nn.norms import BatchNorm, LayerNorm, RMSNorm
from sprat.nn.pooling import AvgPool1D, AvgPool2D, GlobalAvgPool, MaxPool1D, MaxPool2D
from sprat.nn.presets import CNN1D, CNN2D, MLP, ViT
from sprat.nn.reshape import Flatten, Reshape
from sprat.nn.residual import Residual
from sprat.nn.sequential import Sequential
from sprat.nn.standardize import Standardize
from sprat.nn.tokens import ClassToken, FirstToken, Patches, Positions

__all__ = [
    "CNN1D",
    "CNN2D",
    "GELU",
    "MLP",
    "Attention",
    "AvgPool1D",
    "AvgPool2D",
    "BatchNorm",
    "ClassToken",
    "Conv1D",
    "Conv2D",
    "Dense",
    "Dropout",
    "FirstToken",
    "Flatten",
    "GlobalAvgPool",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "MaxPool1D",
    "MaxPool2D",
    "Patches",
    "Positions",
    "RMSNorm",
    "ReLU",
    "Reshape",
    "Residual",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Standardize",
    "Tanh",
    "ViT",
]
