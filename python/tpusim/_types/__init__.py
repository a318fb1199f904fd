"""`tpusim.rank_types` and `tpusim-types`: which operand types are fastest for one matmul on one chip."""
