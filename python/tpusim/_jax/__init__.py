"""Every private name of JAX that tpusim depends on, and the hooks that it sets there.

A *route* (route.py) says where the kernels that JAX lowers should go. While a thread has one, hooks.py makes
JAX lower each Pallas call as it would for a TPU, callbacks.py turns that call into a host callback to the
simulator, launch_order.py keeps those callbacks in program order, and disguise.py makes the CPU's devices
describe themselves as the simulated chips. Without a route, JAX behaves as usual.
"""

from tpusim._jax import version

try:
    from tpusim._jax import exported, hooks, jaxprs, profiler
except (ImportError, AttributeError):
    version.warn_if_untested()
    raise

__all__ = ["exported", "hooks", "jaxprs", "profiler"]
