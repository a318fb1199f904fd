"""`tpusim.estimate`: walks a function's jaxpr, and times each kernel that it meets.

Nothing is computed unless it affects a kernel's branches or addresses, or a host branch around one.
"""

from tpusim._estimate.interpreter import estimate

__all__ = ["estimate"]
