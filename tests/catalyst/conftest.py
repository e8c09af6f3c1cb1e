from tests.interop.conftest import x32, x64

__all__ = ["x32", "x64"]
