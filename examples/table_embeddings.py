"""Simulated sales from a shop, a product and some numbers: python examples/table_embeddings.py"""

import numpy as np

import sprat
from sprat import nn

SHOPS, PRODUCTS, NUMBERS = 100, 1000, 6


class Sales(nn.Module):
    def __init__(self):
        self.shop, self.product = nn.Embedding(SHOPS, 8), nn.Embedding(PRODUCTS, 16)
        self.head = nn.MLP([8 + 16 + NUMBERS, 128, 64, 1])

    def call(self, shop, product, numbers):
        return self.head(np.concatenate([self.shop(shop), self.product(product), numbers], axis=-1))


def simulated(count, rng):
    """Each shop's customers have a taste, which suits some products. A few sales are far off."""
    taste, style = rng.normal(size=(SHOPS, 2)), rng.normal(size=(PRODUCTS, 2))
    shop, product = rng.integers(SHOPS, size=count), rng.integers(PRODUCTS, size=count)
    numbers = rng.normal(size=(count, NUMBERS))
    sales = (taste[shop] * style[product]).sum(axis=1) + np.tanh(numbers[:, 0]) - 0.5 * numbers[:, 1]
    return (shop, product, numbers), sales + 0.1 * rng.standard_t(3, count)


if __name__ == "__main__":
    rows = sprat.data.TensorDataset(*simulated(100_000, np.random.default_rng(0)))
    train, val = rows.split(test_ratio=0.1)
    trainer = sprat.Trainer(Sales(), sprat.Adam(1e-2), "huber", ema=0.99)
    trainer.fit(train, epochs=20, batch_size=256, val=val, monitor="r2", patience=3)
    print(f"R²: {trainer.evaluate(val).r2:.3f}")
