"""`tpusim.sweep`, which times a kernel in every configuration of a space. See docs/how-to/sweeps.md."""
