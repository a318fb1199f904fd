import os

import lit.formats

config.name = "tpusim"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".listing"]
config.test_source_root = os.path.dirname(__file__)
config.environment["PATH"] = os.pathsep.join([*config.tools, os.environ["PATH"]])
