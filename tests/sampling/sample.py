"""A pytest plugin that keeps every nth case, for a fixed sample of a long suite."""


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, default=1)


def pytest_collection_modifyitems(config, items):
    items[:] = items[:: config.option.sample]
