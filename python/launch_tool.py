#!python
"""Installed under each tool's name. It becomes that tool, which lies beside its libraries in the package."""

import importlib.util
import os
import signal
import sys

# Importing the package would import JAX, which takes a second.
package = importlib.util.find_spec("tpusim")
if package is None or package.origin is None:
    sys.exit("the tpusim package is not installed for this Python")
tool = os.path.join(os.path.dirname(package.origin), os.path.basename(os.path.realpath(__file__)))
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execv(tool, [tool, *sys.argv[1:]])
