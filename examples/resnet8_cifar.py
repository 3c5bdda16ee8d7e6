"""ResNet-8 on CIFAR images, in Sprat or with the same recipe in PyTorch.

python examples/resnet8_cifar.py FOLDER [--pytorch] [--seed N], where FOLDER has train/CLASS/ and test/CLASS/.
"""

import argparse

import sprat
from sprat import data, nn

parser = argparse.ArgumentParser()
parser.add_argument("folder")
parser.add_argument("--pytorch", action="store_true")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()
EPOCHS, DECAY, SMOOTHING = 10, 0.05, 0.1


def normed(inputs, outputs, stride=1):
    return nn.Conv2D(inputs, outputs, 3, stride=stride, padding=1, bias=False), nn.BatchNorm(outputs)


model = nn.Sequential(nn.Standardize(0.47, 0.25), *normed(3, 16), nn.ReLU(), seed=options.seed)
for inputs, outputs, stride in (16, 16, 1), (16, 32, 2), (32, 64, 2):
    shortcut = nn.Conv2D(inputs, outputs, 1, stride=stride) if stride > 1 else None
    model.add(
        nn.Residual(*normed(inputs, outputs, stride), nn.ReLU(), *normed(outputs, outputs), shortcut=shortcut)
    )
    model.add(nn.ReLU())
model.add(nn.GlobalAvgPool()).add(nn.Dense(64, 10))

train = data.ImageFolder(f"{options.folder}/train", 32)
test = data.ImageFolder(f"{options.folder}/test", 32, classes=train.classes)
augment = [data.RandomCrop(32, padding=4), data.RandomFlip()]
loader = data.DataLoader(train, 64, shuffle=True, seed=options.seed, transform=augment)
schedule = sprat.Cosine(1e-2, warmup=0.15, steps=EPOCHS * len(loader))

if options.pytorch:
    import torch

    model.input_shape = 32, 32, 3
    module = sprat.to_torch(model).train()
    optimizer = torch.optim.AdamW(module.parameters(), 1.0, weight_decay=DECAY, fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: float(schedule(step)))
    for _ in range(EPOCHS):
        for x, y in loader:
            optimizer.zero_grad()
            logits = module(torch.from_numpy(x))
            torch.nn.functional.cross_entropy(
                logits, torch.from_numpy(y), label_smoothing=SMOOTHING
            ).backward()
            optimizer.step()
            scheduler.step()
    x, y = next(iter(data.DataLoader(test, len(test))))
    accuracy = (module.eval()(torch.from_numpy(x)).argmax(1).numpy() == y).mean()
else:
    sprat.Trainer(model, sprat.AdamW(schedule, DECAY), label_smoothing=SMOOTHING).fit(loader, EPOCHS)
    accuracy = model.accuracy(test)
print(f"Test accuracy: {accuracy:.2%}")
