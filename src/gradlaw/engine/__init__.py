"""Tensor and the tape: applies ops on an implementation's kernels, and differentiates them."""
