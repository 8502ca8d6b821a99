from tests.sources.conftest import write  # noqa: F401
