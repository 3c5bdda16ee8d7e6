"""Kernels for 8-bit models. An activation q stands for (q - zero) * scale, and sums are int32.

Activations are `[row, column, channel]`, and a signal has one column. Each starts on a word. On a Cortex-M, a
product may read `SLACK` bytes past its input, which meet weights of zero.
"""

LEAST, MOST = -128, 127
SLACK = 15
