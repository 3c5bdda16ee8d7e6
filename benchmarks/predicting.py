"""`predict` beside ONNX Runtime, for one sample and for 1,000: python -m benchmarks.predicting [WORKLOAD ...]

ONNX Runtime gets PyTorch's export of the same architecture for exactly that batch size, with its
input already channels-first, all graph optimisations, and the better of one thread and all.
"""

import io
import sys
import time
import timeit
import warnings

import onnxruntime
import torch

from benchmarks.peers.pytorch import model_and_input
from benchmarks.workloads import WORKLOADS
from sprat.compiler.cpus import usable_cpus

NAMES = ["iris", "sensor", "mnist", "har", "lenet", "cifar", "batch-norm", "ds-cnn", "resnet-8", "vit"]
TURN_SECONDS, REST_SECONDS, ROUNDS = 0.1, 0.1, 4


def sessions(workload, x):
    module, inputs = model_and_input(workload, x)
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), (inputs,), file, input_names=["x"], dynamo=False)
    for threads in {1, usable_cpus()}:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session, feed = onnxruntime.InferenceSession(file.getvalue(), options), {"x": inputs.numpy()}
        yield lambda session=session, feed=feed: session.run(None, feed)


def race(workload, count):
    """The best seconds a call, of Sprat and of ONNX Runtime."""
    model, x = workload.model(), workload.data(count)[0]
    calls = [lambda: model.predict(x), *sessions(workload, x)]
    best = [min(timeit.repeat(call, number=1, repeat=2)) for call in calls]
    for _ in range(ROUNDS):
        for k, call in enumerate(calls):
            time.sleep(REST_SECONDS)
            number = max(1, int(TURN_SECONDS / best[k]))
            best[k] = min(best[k], timeit.timeit(call, number=number) / number)
    return best[0], min(best[1:])


def main():
    print("Microseconds a call.\n")
    print("| Workload | Sprat, 1 | ONNX Runtime, 1 | Ratio | Sprat, 1,000 | ONNX Runtime, 1,000 | Ratio |")
    print("|---" * 7 + "|")
    for name in sys.argv[1:] or NAMES:
        times = [race(WORKLOADS[name], count) for count in (1, 1000)]
        cells = [f"{own * 1e6:,.1f} | {peer * 1e6:,.1f} | {peer / own:.2f}" for own, peer in times]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
