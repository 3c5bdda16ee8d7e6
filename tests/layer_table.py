"""One small model for each kind of layer and each fused path, with the shape of its samples."""

from sprat import nn

# An embedding takes no floats, and an ensemble is made of models. Both have tests of their own.
BUILT_IN = {kind for name, kind in nn.Layer.kinds.items() if name in nn.__all__} - {nn.Embedding, nn.Ensemble}
LAYERS = {
    "dense": (lambda: [nn.Dense(7, 17)], (7,)),
    "dense on tokens": (lambda: [nn.Dense(17, 1, bias=False)], (7, 17)),
    "dense, owned by cores": (lambda: [nn.Dense(7, 700), nn.ReLU(), nn.Dense(700, 100), nn.ReLU()], (7,)),
    "conv1d": (lambda: [nn.Conv1D(7, 17, 3, padding=2, dilation=2)], (17, 7)),
    "conv1d, winograd": (
        lambda: [nn.Conv1D(32, 40, 5), nn.ReLU(), nn.MaxPool1D(2), nn.GlobalAvgPool()],
        (75, 32),
    ),
    "conv1d, strided winograd": (
        lambda: [nn.Conv1D(40, 48, 5, stride=2, padding="same"), nn.Flatten(), nn.Dense(1200, 2)],
        (50, 40),
    ),
    "conv2d": (lambda: [nn.Conv2D(1, 7, (3, 2), stride=(2, 1)), nn.MaxPool2D(2), nn.LeakyReLU()], (17, 7)),
    "conv2d, winograd on both axes": (
        lambda: [
            nn.Tanh(),
            nn.Conv2D(24, 32, 3),
            nn.ReLU(),
            nn.MaxPool2D(2),
            nn.Conv2D(32, 32, 5, stride=2, padding=4),
        ],
        (27, 25, 24),
    ),
    "conv2d, tanh, pool": (lambda: [nn.Conv2D(2, 5, 3, padding=1), nn.Tanh(), nn.MaxPool2D(2)], (9, 7, 2)),
    "conv2d, rows of padding alone": (lambda: [nn.Conv2D(3, 4, 2, stride=2, padding=5)], (2, 3, 3)),
    "conv2d, winograd": (lambda: [nn.Tanh(), nn.Conv2D(17, 24, 3, padding="same")], (11, 7, 17)),
    "conv2d, dilated winograd": (
        lambda: [nn.Tanh(), nn.Conv2D(24, 32, (3, 5), padding="same", dilation=(3, 2)), nn.GlobalAvgPool()],
        (13, 15, 24),
    ),
    "conv2d, grouped": (lambda: [nn.Conv2D(6, 9, 2, groups=3, padding="same")], (7, 7, 6)),
    "conv2d, depthwise": (lambda: [nn.Conv2D(17, 17, 3, groups=17, stride=2, bias=False)], (7, 8, 17)),
    "max-pool": (lambda: [nn.MaxPool1D(3, 2), nn.Reshape(4, 2, -1), nn.MaxPool2D(2)], (17, 7)),
    "average pool": (lambda: [nn.AvgPool2D(4, 3), nn.Reshape(-1, 7), nn.AvgPool1D(2)], (7, 17, 7)),
    "global pool": (lambda: [nn.GlobalAvgPool()], (7, 3, 17)),
    "standardize": (
        lambda: [nn.Standardize([1, 2, 3], [4, 5, 6]), nn.Flatten(), nn.Standardize(1, 2)],
        (7, 3),
    ),
    "bins": (lambda: [nn.Dense(7, 7), nn.Bins([0, 1, 5], [[-9, 0.1, 9], [-1, 0, 2], [0.2, 0.3, 1]])], (7,)),
    "one-hot embedding": (lambda: [nn.OneHotEmbedding([(1, 8), (8, 11), (13, 16)], 3)], (17,)),
    "standardize with limits": (
        lambda: [nn.Standardize([1, 2, 3], [4, 5, 6], low=[-0.5, -9, 0.25], high=[9, 0.5, 0.25])],
        (7, 3),
    ),
    **{
        kind.__name__: (lambda kind=kind: [kind()], (3, 17))
        for kind in (nn.ReLU, nn.LeakyReLU, nn.Sigmoid, nn.Tanh, nn.GELU, nn.SiLU, nn.Softmax, nn.HardSwish)
    },
    "relu6": (lambda: [nn.Standardize(0, 0.2), nn.ReLU6()], (17,)),
    "clip, uneven padding": (
        lambda: [
            nn.Conv2D(3, 5, 3, stride=(2, 1), padding=((0, 3), (2, 1))),
            nn.Clip(-0.7, 1.3),
            nn.MaxPool2D(2),
            nn.Reshape(-1, 5),
            nn.Conv1D(5, 4, 3, padding=[(1, 4)]),
        ],
        (9, 7, 3),
    ),
    "conv1d, causal": (lambda: [nn.Conv1D(3, 9, 3, stride=2, dilation=2, padding="causal")], (17, 3)),
    "attention, causal": (lambda: [nn.Attention(6, 2, causal=True)], (35, 6)),
    "transposed": (
        lambda: [
            nn.ConvTranspose2D(3, 4, (3, 4), stride=2, padding=1, output_padding=(1, 0)),
            nn.Upsample(2),
            nn.Reshape(-1, 8),
            nn.ConvTranspose1D(8, 3, 2, stride=3, bias=False),
            nn.GlobalMaxPool(),
        ],
        (3, 2, 3),
    ),
    "recurrent": (lambda: [nn.GRU(3, 17, sequence=True), nn.LSTM(17, 8, bidirectional=True)], (7, 3)),
    "spectrogram": (lambda: [nn.Spectrogram(9, 4)], (25, 2)),
    "log-mel": (lambda: [nn.LogMel(1000, 3, 36, 7)], (60, 1)),
    "mfcc": (lambda: [nn.MFCC(1000, 2, 3, 16, 16)], (17, 2)),
    "relative level": (lambda: [nn.RelativeLevel(3, 2)], (7, 3)),
    "band power": (lambda: [nn.BandPower(3)], (37, 3)),
    "batch norm": (lambda: [nn.BatchNorm(17), nn.ReLU()], (17,)),
    "batch norm after conv": (lambda: [nn.Conv1D(2, 7, 3), nn.BatchNorm(7), nn.ReLU()], (17, 2)),
    "layer norm": (lambda: [nn.LayerNorm(17)], (7, 17)),
    "rms norm": (lambda: [nn.RMSNorm(7)], (7,)),
    "dropout": (lambda: [nn.Dropout(0.25)], (7, 3)),
    "attention": (lambda: [nn.Attention(14, 2)], (17, 14)),
    "residual": (
        lambda: [nn.Residual(nn.Dense(7, 17), nn.Tanh(), shortcut=nn.Dense(7, 17)), nn.ReLU()],
        (7,),
    ),
    "nested": (lambda: [nn.Sequential(nn.Residual(nn.Dense(7, 7))), nn.Dense(7, 1)], (7,)),
    "tokens": (
        lambda: [nn.Patches(2), nn.ClassToken(12), nn.Positions(7, 12), nn.Attention(12, 1), nn.FirstToken()],
        (4, 6, 3),
    ),
}
