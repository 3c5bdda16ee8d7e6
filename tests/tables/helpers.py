import numpy as np


def inputs(dataset):
    return np.array([dataset[i][0] for i in range(len(dataset))])


def names(dataset):
    return [dataset.classes[dataset[i][1]] for i in range(len(dataset))]


def table(header, rows):
    return "".join(f"{','.join(map(str, row))}\n" for row in [[header], *rows] if list(row) != [None])
