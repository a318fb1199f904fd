"""Which versions of JAX are tested. It uses no private name, so it works where the rest does not."""

import warnings

import jax

TESTED = ("0.10.2", "0.12.1")


def warn_if_untested() -> None:
    if jax.__version__ not in TESTED:
        warnings.warn(
            f"tpusim is tested with JAX {' and '.join(TESTED)}, and this is {jax.__version__}. "
            "If it fails, install one of those",
            stacklevel=1,
        )
