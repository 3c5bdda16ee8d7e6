"""Kernels: functions that run against the tracer in `sprat.compiler`. Outputs come first."""
