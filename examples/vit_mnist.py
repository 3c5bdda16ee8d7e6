"""A vision transformer on MNIST, trained from patch records: python examples/vit_mnist.py [MNIST_FOLDER]"""

import sys
import tempfile

import sprat
from sprat import data, nn

with tempfile.TemporaryDirectory() as folder:
    for name, part in zip(("train", "test"), data.download_mnist(*sys.argv[1:]), strict=True):
        data.write_patch_records(part, f"{folder}/{name}", patch_size=7)
    train, test = data.PatchRecords(f"{folder}/train"), data.PatchRecords(f"{folder}/test")

    model = nn.ViT(train[0][0].shape, 10, dim=48, depth=3, heads=3, mlp_dim=96)
    optimizer = sprat.AdamW(sprat.Cosine(3e-3, warmup=0.1), weight_decay=0.05)
    sprat.Trainer(model, optimizer, label_smoothing=0.1).fit(train, epochs=6, batch_size=64)
    print(f"Test accuracy: {model.accuracy(test):.2%}")
