"""A CNN with augmentation on Fashion-MNIST: python examples/cnn_fashion_mnist.py [FASHION_MNIST_FOLDER]"""

import sys

import sprat
from sprat import data, nn

train, test = data.download_fashion_mnist(*sys.argv[1:])
loader = data.DataLoader(
    train, 64, shuffle=True, transform=[data.RandomCrop(28, padding=1), data.RandomFlip()]
)

model = nn.Sequential()
for inputs, outputs in (1, 16), (16, 32), (32, 64):
    model.add(nn.Conv2D(inputs, outputs, 3, padding="same", bias=False))
    model.add(nn.MaxPool2D(2)).add(nn.BatchNorm(outputs)).add(nn.ReLU())
model.add(nn.Flatten()).add(nn.Dense(3 * 3 * 64, 128)).add(nn.ReLU()).add(nn.Dense(128, 10))

optimizer = sprat.AdamW(sprat.Cosine(4e-3, warmup=0.15), weight_decay=0.05)
sprat.Trainer(model, optimizer, label_smoothing=0.05).fit(loader, epochs=10)
print(f"Test accuracy: {model.accuracy(test):.2%}")
