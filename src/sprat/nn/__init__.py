"""Layers and models."""

from sprat.nn import replaying  # noqa: F401 (model files name its class)
from sprat.nn.ensemble import Ensemble
from sprat.nn.frozen import Frozen
from sprat.nn.layer import Layer
from sprat.nn.layers import anomaly  # noqa: F401 (likewise)
from sprat.nn.layers.activations import (
    GELU,
    Clip,
    HardSwish,
    LeakyReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Tanh,
)
from sprat.nn.layers.attention import Attention
from sprat.nn.layers.columns import Bins, OneHotEmbedding
from sprat.nn.layers.conv import Conv1D, Conv2D, ConvTranspose1D, ConvTranspose2D
from sprat.nn.layers.dense import Dense
from sprat.nn.layers.dropout import Dropout
from sprat.nn.layers.embedding import Embedding
from sprat.nn.layers.formula import Lambda
from sprat.nn.layers.norms import BatchNorm, LayerNorm, RMSNorm
from sprat.nn.layers.pooling import AvgPool1D, AvgPool2D, GlobalAvgPool, GlobalMaxPool, MaxPool1D, MaxPool2D
from sprat.nn.layers.recurrent import GRU, LSTM
from sprat.nn.layers.reshape import Flatten, Reshape, Upsample
from sprat.nn.layers.residual import Residual
from sprat.nn.layers.spectra import MFCC, BandPower, LogMel, RelativeLevel, Spectrogram
from sprat.nn.layers.standardize import Standardize
from sprat.nn.layers.tokens import ClassToken, FirstToken, Patches, Positions
from sprat.nn.module import Module
from sprat.nn.parameter import Parameter
from sprat.nn.presets import CNN1D, CNN2D, MLP, ViT
from sprat.nn.sequential import Sequential

__all__ = [
    "CNN1D",
    "CNN2D",
    "GELU",
    "GRU",
    "LSTM",
    "MFCC",
    "MLP",
    "Attention",
    "AvgPool1D",
    "AvgPool2D",
    "BandPower",
    "BatchNorm",
    "Bins",
    "ClassToken",
    "Clip",
    "Conv1D",
    "Conv2D",
    "ConvTranspose1D",
    "ConvTranspose2D",
    "Dense",
    "Dropout",
    "Embedding",
    "Ensemble",
    "FirstToken",
    "Flatten",
    "Frozen",
    "GlobalAvgPool",
    "GlobalMaxPool",
    "HardSwish",
    "Lambda",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "LogMel",
    "MaxPool1D",
    "MaxPool2D",
    "Module",
    "OneHotEmbedding",
    "Parameter",
    "Patches",
    "Positions",
    "RMSNorm",
    "ReLU",
    "ReLU6",
    "RelativeLevel",
    "Reshape",
    "Residual",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Spectrogram",
    "Standardize",
    "Tanh",
    "Upsample",
    "ViT",
]
