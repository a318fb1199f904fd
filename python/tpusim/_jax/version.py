"""Which versions of JAX are tested. It uses no private name, so it works where the rest does not."""

import warnings

import jax

OLDEST, NEWEST = (0, 10, 2), (0, 12, 2)


def is_newer_than_tested() -> bool:
    return bool(jax.__version_info__[:3] > NEWEST)


def warn_if_untested() -> None:
    if jax.__version_info__ < OLDEST or is_newer_than_tested():
        oldest, newest = (".".join(map(str, version)) for version in (OLDEST, NEWEST))
        warnings.warn(
            f"tpusim is tested with JAX {oldest} to {newest}, and this is {jax.__version__}. "
            "If it fails, install one of those",
            stacklevel=1,
        )
