"""Optional dependencies."""

from importlib import import_module
from typing import Any


def missing_extra(library: str, extra: str, error: ImportError) -> ImportError:
    command = f"pip install 'centroidal[{extra}]', or '.[{extra}]' in a checkout"
    return ImportError(f"this needs {library} ({error}); run {command}")


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise missing_extra(module.partition(".")[0], extra, error) from error
