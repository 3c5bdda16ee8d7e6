"""Printing the inner loops of a kernel as assembly for Arm's Cortex-M.

A register tile needs all 14 registers, and C compilers spill from it in ways that change with their version
and flags. Assembly runs the same under all of them.
"""
