"""Prints the lowest version that pyproject.toml allows of each library, as pip constraints."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
extras = project["optional-dependencies"]
names = ("files", "netcdf", "plot", "sklearn", "dask")
for group in (project["dependencies"], *(extras[name] for name in names)):
    for requirement in group:
        name, floor = re.match(r"([\w-]+).*?>=([\d.]+)", requirement).groups()
        print(f"{name}=={floor}")
