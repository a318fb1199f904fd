"""`tpusim.sweep`: estimates a kernel in every configuration of a space. docs/sweeps.md is its manual."""
