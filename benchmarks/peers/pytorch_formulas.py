"""PyTorch on the formula workloads: its fused recurrent layers, attention and Adam, eager and compiled."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map

from benchmarks.formula_workloads import CLASSES, LETTERS
from benchmarks.peers import repeated
from examples.char_transformer import CONTEXT, DEPTH, HEADS, WIDTH
from examples.gru_forecaster import AHEAD, QUANTILES
from examples.table_embeddings import NUMBERS, PRODUCTS, SHOPS
from examples.vae_mnist import LATENT
from sprat.compiler.cpus import usable_cpus


class Recurrent(nn.Module):
    """Here and below, `forward` gives the loss."""

    def __init__(self, workload, outputs=CLASSES):
        super().__init__()
        own = workload.model()[0]
        self.cell = getattr(nn, type(own).__name__)(own.in_features, own.hidden, batch_first=True)
        self.head = nn.Linear(own.hidden, outputs)

    def last(self, x):
        state = self.cell(x)[1]
        return self.head((state[0] if isinstance(state, tuple) else state)[0])

    def forward(self, x, y):
        return F.cross_entropy(self.last(x), y)


class Forecaster(Recurrent):
    def __init__(self, workload):
        super().__init__(workload, 3 * AHEAD)
        self.quantiles = torch.tensor(QUANTILES, dtype=torch.float32)

    def forward(self, x, y):
        error = y[..., None] - self.last(x).view(-1, AHEAD, 3)
        return torch.maximum(self.quantiles * error, (self.quantiles - 1) * error).mean()


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.join = nn.Linear(WIDTH, WIDTH)
        self.mix = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x):
        q, k, v = self.project(x).view(*x.shape[:2], 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        x = x + self.join(F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mix(x)


class Writer(nn.Module):
    def __init__(self, workload):
        super().__init__()
        self.letter, self.position = nn.Embedding(LETTERS, WIDTH), nn.Parameter(torch.zeros(CONTEXT, WIDTH))
        self.rest = nn.Sequential(
            *[Block() for _ in range(DEPTH)], nn.LayerNorm(WIDTH), nn.Linear(WIDTH, LETTERS)
        )

    def forward(self, x, y):
        return F.cross_entropy(self.rest(self.letter(x) + self.position).flatten(0, 1), y.flatten())


class VAE(nn.Module):
    def __init__(self, workload):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 16, 4, 2, 1), nn.ReLU(True), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU(True)
        )
        self.narrow, self.widen = nn.Linear(7 * 7 * 32, 2 * LATENT), nn.Linear(LATENT, 7 * 7 * 32)
        self.decoder = nn.Sequential(
            nn.ConvTranspose2d(32, 16, 4, 2, 1), nn.ReLU(True), nn.ConvTranspose2d(16, 1, 4, 2, 1)
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, x, y):
        features = self.encoder(x.movedim(-1, 1)).movedim(1, -1)
        mean, log_variance = self.narrow(features.flatten(1)).chunk(2, -1)
        code = mean + torch.exp(0.5 * log_variance) * torch.randn_like(mean)
        logits = self.decoder(self.widen(code).relu().view(-1, 7, 7, 32).movedim(-1, 1)).movedim(1, -1)
        divergence = 0.5 * (mean**2 + log_variance.exp() - 1 - log_variance).sum()
        return (F.binary_cross_entropy_with_logits(logits, y, reduction="sum") + divergence) / len(x)


def mlp(a, b, c, d):
    return nn.Sequential(nn.Linear(a, b), nn.ReLU(True), nn.Linear(b, c), nn.ReLU(True), nn.Linear(c, d))


class Sales(nn.Module):
    def __init__(self, workload):
        super().__init__()
        self.shop, self.product = nn.Embedding(SHOPS, 8), nn.Embedding(PRODUCTS, 16)
        self.head = mlp(24 + NUMBERS, 128, 64, 1)

    def forward(self, x, y):
        return F.huber_loss(self.head(torch.cat([self.shop(x[0]), self.product(x[1]), x[2]], -1))[:, 0], y)


class DQN(nn.Module):
    def __init__(self, workload):
        super().__init__()
        self.values = mlp(4, 128, 128, 2)

    def forward(self, x, y):
        return F.huber_loss(self.values(x).gather(1, y[0][:, None])[:, 0], y[1])


MODELS = {"gru": Recurrent, "lstm": Recurrent, "forecaster": Forecaster}
MODELS |= {"writer": Writer, "vae": VAE, "sales": Sales, "dqn": DQN}


def runner(workload, call, x, y, threads, compiled=False):
    model, data = MODELS[workload.kind](workload), tree_map(torch.from_numpy, (x, y))
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    loss = torch.compile(model, dynamic=False) if compiled else model

    def step(batch=data):
        optimizer.zero_grad()
        loss(*batch).backward()
        optimizer.step()

    def fit():
        for rows in torch.randperm(len(tree_leaves(data)[0])).view(-1, workload.batch):
            step(tree_map(lambda part, rows=rows: part[rows], data))

    def on_threads(repeats):
        torch.set_num_threads(threads)
        repeated({"fit": fit, "step": step}[call])(repeats)

    return on_threads


def variants(workload, call, x, y):
    run, cpus = partial(runner, workload, call, x, y), usable_cpus()
    eager = {f"PyTorch, {n} thread{'s' * (n > 1)}": partial(run, n) for n in sorted({1, cpus})}
    # Compiling takes up to a minute. It passes recurrent layers by, and leaves the other nets far behind.
    if workload.kind != "writer":
        return eager
    return eager | {"PyTorch, compiled": partial(run, cpus, compiled=True)}
