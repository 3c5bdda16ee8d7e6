"""A causal transformer learns to go on with a text: python examples/char_transformer.py [TEXT_FILE]

Without a file it reads the language reference that comes with Python.
"""

import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

import sprat
from sprat import nn

CONTEXT, WIDTH, HEADS, DEPTH = 64, 64, 4, 2


def block():
    attend = nn.Residual(nn.LayerNorm(WIDTH), nn.Attention(WIDTH, HEADS, causal=True))
    mix = nn.Residual(nn.LayerNorm(WIDTH), nn.Dense(WIDTH, 4 * WIDTH), nn.GELU(), nn.Dense(4 * WIDTH, WIDTH))
    return nn.Sequential(attend, mix)


class Writer(nn.Module):
    def __init__(self, letters):
        self.letter = nn.Embedding(letters, WIDTH)
        self.position = nn.Parameter(np.zeros((CONTEXT, WIDTH)))
        self.blocks = [block() for _ in range(DEPTH)]
        self.norm, self.head = nn.LayerNorm(WIDTH), nn.Dense(WIDTH, letters)

    def call(self, text):
        x = self.letter(text) + self.position
        for layer in self.blocks:
            x = layer(x)
        return self.head(self.norm(x))


if __name__ == "__main__":
    text = Path(sys.argv[1]).read_text("utf-8") if sys.argv[1:] else " ".join(topics.values())
    letters, codes = np.unique(list(" ".join(text.split())), return_inverse=True)
    lines = codes[: len(codes) - len(codes) % (CONTEXT + 1)].reshape(-1, CONTEXT + 1)
    train, val = ((part[:, :-1], part[:, 1:]) for part in np.split(lines, [len(lines) * 9 // 10]))

    model = Writer(len(letters))
    optimizer = sprat.AdamW(sprat.Cosine(1e-2, warmup=0.05))
    sprat.Trainer(model, optimizer, clip_norm=1.0).fit(train, epochs=6, val=val)

    written, rng = list(val[0][0]), np.random.default_rng(0)
    for _ in range(300):
        chances = model.predict_proba([written[-CONTEXT:]])[0, -1].astype(float) ** 1.5
        written.append(rng.choice(len(letters), p=chances / chances.sum()))
    print("".join(letters[written]))
