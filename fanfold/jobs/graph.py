"""Finds the assets under a folder, checks their dependencies, and puts them in order."""

from __future__ import annotations

import graphlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from fanfold.configuration import read_toml
from fanfold.engine.errors import UsageError
from fanfold.engine.schema import suggest
from fanfold.jobs.assets import Asset, Dataset

type Root = str | os.PathLike[str]
FILE = "asset.toml"
_LONGEST_NAME = 200  # bytes: it names the job's log file


@dataclass(frozen=True)
class Graph:
    """The active assets by name, each after those that it depends on, and their files."""

    root: Path
    assets: dict[str, Asset]
    files: dict[str, Path]

    def folder(self, name: str) -> Path:
        """Where an asset's tasks run."""
        return self.files[name].parent

    def needed_for(
        self, names: Iterable[str], wanted: Callable[[str], bool] = lambda name: True
    ) -> set[str]:
        """These assets and all that they depend on, leaving out what is not `wanted`."""
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in self.assets:
                raise UsageError(
                    f"{self.root} has no active asset {name!r}. {suggest(name, self.assets)}"
                )
            if name not in found and wanted(name):
                found.add(name)
                pending += self.assets[name].depends
        return found

    def datasets(self) -> dict[str, Dataset]:
        """The dataset of each asset that has one."""
        return {name: asset.dataset for name, asset in self.assets.items() if asset.dataset}


def load(root: Root) -> Graph:
    """Read and check the assets under `root`. This runs nothing, and needs no variable."""
    assets: dict[str, Asset] = {}
    files: dict[str, Path] = {}
    for file in _files(Path(root)):
        asset = read_toml(file, Asset)
        name = asset.name = asset.name or os.path.basename(os.path.abspath(file.parent))
        asset.depends = list(dict.fromkeys(asset.depends))
        if "/" in name or not name.isprintable() or len(name.encode()) > _LONGEST_NAME:
            raise UsageError(
                f"{file}: {name!r} can't name an asset. Give it a name of one line, "
                f"with no slash and at most {_LONGEST_NAME} bytes."
            )
        if name in assets:
            raise UsageError(f"{file}: the name {name!r} is taken by {files[name]}. Change one.")
        assets[name], files[name] = asset, file
    if not assets:
        raise UsageError(f"There is no {FILE} under {root}.")
    order = _order(assets, files)
    return Graph(Path(root), {n: assets[n] for n in order}, {n: files[n] for n in order})


def _files(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> NoReturn:  # to skip it would leave out jobs unseen
        raise UsageError(f"Could not read the folder {error.filename}: {error.strerror}.")

    for folder, folders, names in os.walk(root, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in names if name.lower() == FILE)
        for name in folders:  # a link is not searched, but may be an asset itself
            if os.path.islink(link := os.path.join(folder, name)):
                inside = Path(link).resolve().is_relative_to(root.resolve())
                if not inside and os.path.isfile(Path(link, FILE)):
                    yield Path(link, FILE)


def _order(assets: dict[str, Asset], files: dict[str, Path]) -> list[str]:
    edges = {name: asset.depends for name, asset in assets.items() if asset.active}
    for name, depends in edges.items():
        for other in depends:
            place = f"{files[name]}: {name!r} depends on {other!r}"
            if other not in assets:
                nearest = suggest(other, (each for each in edges if each != name))
                raise UsageError(f"{place}, which is unknown. {nearest}")
            if other not in edges:
                raise UsageError(
                    f"{place}, which is inactive. Activate it in {files[other]}, "
                    "or remove the dependency."
                )
    sorter, order = graphlib.TopologicalSorter(edges), []
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise UsageError(
            f"{files[cycle[0]]}: there is a cycle: {' -> '.join(cycle)}. Each depends on the next."
            + "".join(f"\n  {name} is in {files[name]}" for name in cycle[1:-1])
        ) from None
    while ready := sorted(sorter.get_ready()):
        order += ready
        sorter.done(*ready)
    return order
