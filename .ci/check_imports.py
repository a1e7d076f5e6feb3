"""Checks that the files in src/ have no import cycle, and that its layers are one-way.

A path is followed through re-exports to the file that defines the item. Test modules are ignored.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ModulePath = tuple[str, ...]

# A top-level module may import from its own layer and from earlier ones. Others are in the first.
LAYERS = [
    "kernel", "linalg", "stats", "model", "factored", "completion regression", "stream",
    "preprocess simulate evaluate", "host prebuilt",
]  # fmt: skip
LAYER_INDEX = {name: index for index, names in enumerate(LAYERS) for name in names.split()}

# The only imports that may close a cycle. `Real` is sealed by the kernels that take views of it,
# and a view's constructors return `Error`, whose checks take views.
PERMITTED_CYCLES = {
    ("real", "kernel/element"),
    ("mat", "kernel/rows"),
    ("mat", "operand"),
    ("error", "mat"),
    ("error", "workspace"),
    ("error", "kernel/vector"),
}

USE = re.compile(r"(pub(?:\([^)]*\))? )?\buse ([^;<]+);")
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def expand_use_tree(tree: str) -> Iterator[str]:
    """Yields `a::b` and `a::c` for `a::{b, c}`."""
    group = re.search(r"((?:\w+::)*)\{([^{}]*)\}", tree)
    if group is None:
        yield from (path.strip().removesuffix("::self") for path in tree.split(",") if path.strip())
        return
    paths = ",".join(group[1] + path for path in expand_use_tree(group[2]))
    yield from expand_use_tree(tree[: group.start()] + paths + tree[group.end() :])


class Crate:
    """The imports of each file under `root`."""

    def __init__(self, root: Path) -> None:
        self.sources: dict[ModulePath, str] = {}
        for file in root.rglob("*.rs"):
            module = file.relative_to(root).with_suffix("").parts
            if module[0] != "bin" and module[-1] != "tests":
                code = re.sub(r"//.*", "", file.read_text())
                code = re.sub(r"^mod tests \{.*?^\}", "", code, flags=re.MULTILINE | re.DOTALL)
                self.sources[module[:-1] if module[-1] in ("mod", "lib", "main") else module] = code
        self.aliases: dict[ModulePath, ModulePath] = {}
        self.imports: dict[ModulePath, list[ModulePath]] = {}
        for module, code in self.sources.items():
            paths = INLINE_PATH.findall(USE.sub("", code))
            for visibility, tree in USE.findall(code):
                for item in expand_use_tree(tree):
                    path, _, alias = item.partition(" as ")
                    name = (*module, alias or path.split("::")[-1])
                    if name not in self.sources:
                        self.aliases[name] = self.make_absolute(module, path)
                    if not visibility:
                        paths.append(path)
            self.imports[module] = [self.make_absolute(module, path) for path in paths]

    def make_absolute(self, module: ModulePath, path: str) -> ModulePath:
        for segment in path.split("::"):
            if segment == "crate":
                module = ()
            elif segment == "super":
                module = module[:-1]
            elif segment != "self":
                module = (*module, segment)
        return module

    def find_defining_file(self, path: ModulePath) -> ModulePath:
        length = max(n for n in range(len(path) + 1) if path[:n] in self.sources)
        item = path[: length + 1]
        target = self.aliases.get(item, item)
        if target[: len(item)] == item:  # Defined here, or imported from a crate of that name.
            return path[:length]
        return self.find_defining_file(target + path[length + 1 :])

    def list_edges(self) -> set[tuple[str, str]]:
        return {
            ("/".join(module), "/".join(target))
            for module, paths in self.imports.items()
            for target in map(self.find_defining_file, paths)
            if target != module
        }


def find_cycle(edges: set[tuple[str, str]]) -> list[str]:
    graph: TopologicalSorter[str] = TopologicalSorter()
    for source, target in sorted(edges):
        graph.add(target, source)
    try:
        graph.prepare()
    except CycleError as error:
        return ["import cycle: " + " -> ".join(name or "(crate root)" for name in error.args[1])]
    return []


def main() -> None:
    src = Path(__file__).parent.parent / "src"
    library, command = Crate(src).list_edges(), Crate(src / "bin/thinrank").list_edges()
    errors = find_cycle(library - PERMITTED_CYCLES) + find_cycle(command)
    for edge in sorted(library):
        source_layer, target_layer = (LAYER_INDEX.get(name.split("/")[0], 0) for name in edge)
        if source_layer < target_layer:
            errors.append(f"{edge[0]} imports {edge[1]}, which is in a later layer")
    if errors:
        sys.exit("\n".join(errors))


if __name__ == "__main__":
    main()
