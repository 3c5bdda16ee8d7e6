"""A convolutional VAE learns to draw digits: python examples/vae_mnist.py [MNIST_FOLDER]"""

import sys

import numpy as np

import sprat
from sprat import data, nn, ops

LATENT = 16


class VAE(nn.Module):
    def __init__(self):
        self.encoder = nn.Sequential(
            *(nn.Conv2D(1, 16, 4, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2D(16, 32, 4, stride=2, padding=1), nn.ReLU()),
            *(nn.Flatten(), nn.Dense(7 * 7 * 32, 2 * LATENT)),
        )
        self.decoder = nn.Sequential(
            *(nn.Dense(LATENT, 7 * 7 * 32), nn.ReLU(), nn.Reshape((7, 7, 32))),
            *(nn.ConvTranspose2D(32, 16, 4, stride=2, padding=1), nn.ReLU()),
            nn.ConvTranspose2D(16, 1, 4, stride=2, padding=1),
        )

    def call(self, image):
        mean, log_variance = np.split(self.encoder(image), 2, axis=-1)
        code = mean + np.exp(0.5 * log_variance) * ops.noise_like(mean)
        return self.decoder(code), mean, log_variance


def negative_elbo(output, image):
    logits, mean, log_variance = output
    surprise = ops.softplus(logits) - logits * image
    divergence = 0.5 * (mean**2 + np.exp(log_variance) - 1 - log_variance)
    return surprise.sum(axis=(1, 2, 3)) + divergence.sum(axis=1)


if __name__ == "__main__":
    train, test = (np.stack([image for image, _ in part]) for part in data.download_mnist(*sys.argv[1:]))
    model = VAE()
    trainer = sprat.Trainer(model, sprat.Adam(sprat.Cosine(3e-3)), negative_elbo)
    trainer.fit((train, train), epochs=4, batch_size=64, val=(test, test))

    drawn = ops.sigmoid(model.decoder.forward(np.random.default_rng(0).normal(size=(4, LATENT))))
    for row in np.hstack(drawn[:, ::2, :, 0]):
        print("".join(" .+#"[int(3.99 * ink)] for ink in row))
