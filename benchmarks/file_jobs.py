"""Jobs on files, as Sprat and as a skilled user of other libraries does them.

    python -m benchmarks.file_jobs JOB PATH ...

Each imports only what it needs, since that is timed too, and returns its number of samples.
"""

import json
import os
import sys
from functools import cache
from pathlib import Path

WINDOW, STEP, SIDE, PATCH, BATCH = 128, 64, 64, 4, 64


def pandas_frame(path):
    import pandas as pd

    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, engine="pyarrow" if path.stat().st_size > 1e6 else "c")


def polars_frame(path):
    import polars as pl

    if path.suffix == ".xz":
        import lzma

        return pl.read_csv(lzma.decompress(path.read_bytes()))
    if path.suffix == ".parquet":
        return pl.read_parquet(path)
    return pl.read_csv(path, try_parse_dates=path.name.startswith("timed"))


def label_of(path):
    return {"table": "income", "wide": "label"}.get(path.name.split("-")[0], "activity")


def sprat_table(path):
    from sprat import data

    return len(data.read_table(path, label_of(path)).storage().fields[0].array)


def polars_xy(path):
    import polars as pl

    frame = polars_frame(path)
    y = frame.drop_in_place(label_of(path)).rank("dense").to_numpy() - 1
    texts = [name for name, kind in frame.schema.items() if kind == pl.String]
    return (frame.to_dummies(texts) if texts else frame).cast(pl.Float32).to_numpy(order="c"), y


def polars_table(path):
    return len(polars_xy(path)[0])


def pandas_table(path):
    import pandas as pd

    frame = pandas_frame(path)
    pd.factorize(frame.pop(label_of(path)), sort=True)
    return len(pd.get_dummies(frame).to_numpy("float32"))


def sprat_log(path):
    from sprat import data

    log = data.read_recordings(path, label="activity", group="subject", window=WINDOW)
    log.storage()
    return len(log)


def window_starts(recordings, times=None):
    import numpy as np

    breaks = np.diff(recordings) != 0
    if times is not None:
        breaks |= np.diff(times) > np.timedelta64(50, "ms")
    edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(recordings)]
    return np.concatenate(
        [np.arange(edges[k], edges[k + 1] - WINDOW + 1, STEP) for k in range(len(edges) - 1)]
    )


def polars_windows(path):
    import polars as pl

    frame = polars_frame(path)
    starts = window_starts(*(frame[name].to_numpy() for name in ("recording", "time") if name in frame))
    values = frame.select(pl.col("^(acc|gyro)_.$").cast(pl.Float32)).to_numpy(order="c")
    return values, starts, frame["activity"].gather(starts).rank("dense").to_numpy() - 1


def polars_log(path):
    return len(polars_windows(path)[1])


def pandas_log(path):
    import pandas as pd

    frame = pandas_frame(path)
    times = pd.to_datetime(frame.time, format="ISO8601").to_numpy() if "time" in frame else None
    starts = window_starts(frame.recording.to_numpy(), times)
    frame.filter(regex="^(acc|gyro)_").to_numpy("float32")
    return len(pd.factorize(frame.activity.iloc[starts], sort=True)[0])


def sprat_captures(path):
    from sprat import data

    return len(data.read_recordings(path).storage().rows)


def polars_captures(path):
    import polars as pl

    files = sorted(path.glob("*.csv"))
    schema = dict.fromkeys(files[0].read_text().split()[0].split(","), pl.Float32)
    return len(pl.scan_csv(files, schema=schema).drop("timestamp").collect().to_numpy(order="c")) // 150


def numpy_captures(path):
    import numpy as np

    return len(
        np.stack([np.loadtxt(f, np.float32, delimiter=",", skiprows=1)[:, 1:] for f in path.glob("*.csv")])
    )


def sprat_idx(path):
    from sprat import data

    return len(data.read_idx(path))


def numpy_idx(path):
    import gzip

    import numpy as np

    with gzip.open(path) as file:
        return len(np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28))


def sprat_cifar(path):
    from sprat import data

    return sum(map(len, data.read_cifar(path)))


def numpy_cifar(path):
    import numpy as np

    records = np.concatenate([np.fromfile(file, np.uint8) for file in path.glob("*.bin")]).reshape(-1, 3073)
    return len(np.stack([records[:, 1 + 1024 * k :][:, :1024] for k in range(3)], -1))


def sprat_photos(path):
    from sprat import data

    return sum(len(y) for _, y in data.DataLoader(data.ImageFolder(path, SIDE), BATCH))


def pillow_pixels(path, draft):
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np
    from PIL import Image

    def decode(file):
        with Image.open(file) as image:
            image.draft("RGB", (SIDE, SIDE) if draft else image.size)
            return np.asarray(image.convert("RGB").resize((SIDE, SIDE)))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.stack(list(pool.map(decode, sorted(path.glob("*/*.jpg")))))


def pillow_photos(path):
    pixels = pillow_pixels(path, draft=True)
    return sum(len(pixels[k : k + BATCH].astype("float32") / 255) for k in range(0, len(pixels), BATCH))


def sprat_pixels(path):
    import numpy as np

    from sprat import data

    images = np.load(path, mmap_mode="r")
    return len(
        data.write_patch_records(data.TensorDataset(images, np.arange(len(images)) % 10), "out", PATCH)
    )


def write_patches(images):
    count, grid = len(images), images.shape[1] // PATCH
    with Path("images.bin").open("wb") as file:
        for first in range(0, count, BATCH):
            rows = images[first : first + BATCH].reshape(-1, grid, PATCH, grid, 3 * PATCH).swapaxes(2, 3)
            file.write((rows.astype("float32", order="C") / 127.5 - 1).data)
        file.flush()
        os.fsync(file.fileno())
    return count


def numpy_pixels(path):
    import numpy as np

    return write_patches(np.load(path, mmap_mode="r"))


def pillow_pack(path):
    return write_patches(pillow_pixels(path, draft=False))


def sprat_records(path):
    from sprat import data

    return sum(len(y) for _, y in data.DataLoader(data.PatchRecords(path), BATCH, shuffle=True))


def numpy_records(path):
    import numpy as np

    labels = np.fromfile(path / "labels.bin", np.int32)
    images = np.asarray(np.memmap(path / "images.bin", np.float32, "r")).reshape(len(labels), -1)
    order = np.random.default_rng(0).permutation(len(labels))
    batches = (order[k : k + BATCH] for k in range(0, len(order), BATCH))
    return sum(len((images.take(rows, 0), labels[rows])[1]) for rows in batches)


def sprat_predict(path, source=None):
    import sprat

    return len(
        sprat.predict(sprat.load(path.with_name("table.safetensors")), path if source is None else source)
    )


def sprat_frame(path):
    return sprat_predict(path, loaded_frame(path))


@cache
def loaded_frame(path):
    """A frame is in memory before the job starts."""
    return polars_frame(path)


def numpy_chances(path, frame):
    """The model's weights and categories lie beside the table."""
    import numpy as np
    import polars as pl

    schema, weights = (
        json.loads(path.with_name("table.json").read_text()),
        np.load(path.with_name("table.npz")),
    )
    inputs = [
        (pl.col(name) if value is None else pl.col(name) == (value or "?")).alias(f"{name}={value}")
        for name in schema["columns"]
        for value in schema["categories"].get(name, [None])
    ]
    x = frame.select(each.cast(pl.Float32) for each in inputs).to_numpy()
    for k in range(3):
        x = x @ weights[f"w{k}"] + weights[f"b{k}"]
        x = np.maximum(x, 0, out=x) if k < 2 else 1 / (1 + np.exp(x[:, 0] - x[:, 1]))
    return x, pl.Series(schema["classes"]).gather((x > 0.5).astype(np.uint8))


def polars_predict(path):
    return len(numpy_chances(path, polars_frame(path))[1])


def polars_in_memory(path):
    return len(numpy_chances(path, loaded_frame(path))[1])


def polars_print_predictions(path):
    import polars as pl

    chances, names = numpy_chances(path, polars_frame(path))
    frame = pl.DataFrame({"prediction": names, "probability": abs(chances - 0.5) + 0.5})
    frame.with_columns(file=pl.lit(str(path)), line=pl.row_index() + 2).write_csv(
        sys.stdout, float_precision=4
    )


def polars_eval(path):
    frame = polars_frame(path)
    print(frame.with_columns(said=numpy_chances(path, frame)[1]).group_by("income", "said").len())


def onnx_eval(path):
    import numpy as np
    import onnxruntime

    values, starts, labels = polars_windows(path)
    session = onnxruntime.InferenceSession(path.with_name("log.onnx"))
    windows = np.lib.stride_tricks.sliding_window_view(values, WINDOW, 0).transpose(0, 2, 1)
    batches = (windows[starts[k : k + 256]] for k in range(0, len(starts), 256))
    said = np.concatenate([session.run(None, {session.get_inputs()[0].name: x})[0] for x in batches])
    print((said.argmax(1) == labels).mean())


def polars_inspect(path):
    frame = polars_frame(path)
    print(frame.schema, frame.null_count(), frame[label_of(path)].value_counts())


def sklearn_train(path, epochs):
    import pickle

    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier

    x, y = polars_xy(path)
    x, x_test, y, y_test = train_test_split((x - x.mean(0)) / (x.std(0) + 1e-9), y, stratify=y, test_size=0.2)
    batch_size = 16 if len(x) < 1000 else 256
    model = MLPClassifier((128, 64), batch_size=batch_size, max_iter=int(epochs), n_iter_no_change=1000)
    print(model.fit(x, y).score(x_test, y_test))
    Path("model.pickle").write_bytes(pickle.dumps(model))


def pytorch_train(path, epochs):
    from benchmarks.peers import pytorch_sensor_script as script

    script.EPOCHS = int(epochs)
    script.main(path, path.with_name("test-small.csv"), "model.pt", 0, os.cpu_count())


def pytorch_profile(path):
    import time

    import torch

    dataset = torch.utils.data.TensorDataset(*(torch.tensor(a.astype("float32")) for a in polars_xy(path)))
    for shuffle, size in (True, 32), (False, 32), (True, 8), (True, 128):
        start, count = time.perf_counter(), 0
        for _, y in torch.utils.data.DataLoader(dataset, size, shuffle):
            if (count := count + len(y)) > 10_000:
                break
        print(count / (time.perf_counter() - start))


def dense_weights(path):
    import numpy as np

    arrays = list(np.load(path.with_suffix(".npz")).values())
    return arrays[::2], arrays[1::2]


def emlearn_export(path):
    from emlearn.net import c_generate_net_loadable

    Path("peer.h").write_text(
        c_generate_net_loadable(["relu", "relu", "softmax"], *dense_weights(path), "net")
    )


def pytorch_export(path):
    import torch

    weights, layers = dense_weights(path)[0], []
    for weight in weights:
        layers += [torch.nn.Linear(*weight.shape), torch.nn.ReLU()]
    torch.onnx.export(
        torch.nn.Sequential(*layers[:-1]), torch.zeros(1, len(weights[0])), "net.onnx", dynamo=False
    )


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
