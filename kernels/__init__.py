"""Example Pallas kernels. `run-kernel` embeds their lowered form; see lower.py."""
