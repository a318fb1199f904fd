"""Every private name of JAX that tpusim depends on, and the hooks that it sets there."""

from tpusim._jax import version

try:
    from tpusim._jax import exported, hooks, jaxprs, profiler
except (ImportError, AttributeError):
    version.warn_if_untested()
    raise

__all__ = ["exported", "hooks", "jaxprs", "profiler"]
