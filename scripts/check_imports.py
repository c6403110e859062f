"""Fail if the modules of any crate, or of the Python package, import each other in a cycle.

A `mod` line and a re-export from a child are no imports, and test code is left out. An import of a
re-exported name counts as an import of the module that defines it.
"""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

type Module = tuple[str, ...]
type Graph = dict[Module, set[Module]]

REPOSITORY = Path(__file__).resolve().parent.parent
_USE = re.compile(r"^\s*(pub(?:\([^)]*\))? )?use ([^;]+);", re.MULTILINE)
_INLINE_PATH = re.compile(r"(?<![\w$:])((?:crate|super)(?:::\w+)+)")
_INNERMOST_GROUP = re.compile(r"((?:\w+::)*)\{([^{}]*)\}")
_TEST_MODULE = re.compile(r"^#\[cfg\((?:all\()?test\b.*\n(?:pub\S* )?mod \w+ \{", re.MULTILINE)


def expand_paths(tree: str) -> list[list[str]]:
    """Turn `a::{b, c::d}` into its paths."""
    tree = re.sub(r"\s+", "", re.sub(r"\s+as\s+\w+", "", tree))
    while group := _INNERMOST_GROUP.search(tree):
        paths = ",".join(group[1] + path for path in group[2].split(",") if path)
        tree = tree[: group.start()] + paths + tree[group.end() :]
    return [path.split("::") for path in tree.split(",") if path]


def read_rust_modules(source_directory: Path) -> dict[Module, str]:
    """Return the code of each module, without comments and tests."""
    modules = {}
    for path in source_directory.rglob("*.rs"):
        if path.name == "main.rs" or re.search(r"tests|known_answers|properties", path.stem):
            continue
        parts = path.relative_to(source_directory).with_suffix("").parts
        code = _TEST_MODULE.split(path.read_text())[0]
        modules[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = re.sub(r"//.*", "", code)
    return modules


def build_rust_graph(source_directory: Path) -> Graph:
    """Map each module of a crate to the modules that it imports."""
    modules = read_rust_modules(source_directory)

    def make_absolute(module: Module, path: list[str]) -> Module | None:
        if path[0] == "crate":
            return tuple(path[1:])
        if path[0] not in ("self", "super") and (*module, path[0]) not in modules:
            return None
        parent_count = path.count("super")
        names = [name for name in path if name not in ("self", "super")]
        return (*module[: len(module) - parent_count], *names)

    def iterate_uses(module: Module) -> Iterator[tuple[bool, Module]]:
        for visibility, tree in _USE.findall(modules[module]):
            for path in expand_paths(tree):
                if target := make_absolute(module, path):
                    yield bool(visibility), target

    def find_definer(path: Module) -> Module:
        prefixes = (path[:length] for length in range(len(path), -1, -1))
        module = next(prefix for prefix in prefixes if prefix in modules)
        name = path[len(module) : len(module) + 1]
        for is_public, target in iterate_uses(module):
            if is_public and name and target[-1:] == name:
                return find_definer(target)
        return module

    graph: Graph = {}
    for module, code in modules.items():
        inline_paths = _INLINE_PATH.findall(_USE.sub("", code))
        targets = [make_absolute(module, path.split("::")) for path in inline_paths]
        for is_public, target in iterate_uses(module):
            if not (is_public and target[: len(module)] == module):
                targets.append(target)
        graph[module] = {find_definer(target) for target in targets if target} - {module}
    return graph


def build_python_graph(package_directory: Path) -> Graph:
    """Map each module of the package to the modules that it imports, for type checking too."""
    paths = {}
    for path in package_directory.rglob("*.py"):
        parts = path.relative_to(package_directory.parent).with_suffix("").parts
        paths[parts[:-1] if parts[-1] == "__init__" else parts] = path
    graph: Graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module:
                parent = tuple(node.module.split("."))
                for alias in node.names:
                    is_submodule = (*parent, alias.name) in paths or alias.name == "_native"
                    graph[module].add((*parent, alias.name) if is_submodule else parent)
    return graph


def main() -> int:
    """Print one cycle for each crate or package that has any."""
    graphs = {path: build_rust_graph(path) for path in sorted(REPOSITORY.glob("crates/*/src"))}
    graphs[REPOSITORY / "python"] = build_python_graph(REPOSITORY / "python/veilset")
    cycle_count = 0
    for path, graph in graphs.items():
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            cycle = " -> ".join("::".join(module) or "lib" for module in reversed(error.args[1]))
            print(f"{path.relative_to(REPOSITORY)}: import cycle: {cycle}")
            cycle_count += 1
    return 1 if cycle_count else 0


if __name__ == "__main__":
    sys.exit(main())
