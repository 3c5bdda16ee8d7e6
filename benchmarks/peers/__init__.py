"""Each module offers `variants(workload, call, x, y)`: named builders of a function that repeats the call.

"fit" is an epoch. The others take one batch: "step" is an update, "backward" a forward and a backward
pass that yield the gradients of the weights and the input, and "predict" gives class indices.
"""


def repeated(function):
    def run(repeats):
        for _ in range(repeats):
            result = function()
        return result

    return run
