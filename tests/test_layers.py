"""Imports point one way through declared interfaces, and only one package imports Ray."""

import ast
import re
from functools import cache
from graphlib import CycleError, TopologicalSorter

import pytest

from .processes import ROOT

PACKAGES = ("hyprl_spec", "hyprl_envs", "training")
TRAINING_IMPORTS = {"ray", "torch", "hyprl_training", "training"}
FORBIDDEN = {
    "hyprl_spec": TRAINING_IMPORTS | {"hyprl_envs", "gymnasium", "pettingzoo"},
    "hyprl_envs": TRAINING_IMPORTS,
    "training": {"hyprl_training", "training"},  # it must work under either name
}
TRAINING_ORDER = [
    *("data", "policies", "collection", "objectives", "control", "exploration", "algorithms"),
    *("runs", "studies", "rllib", "cli"),
]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in PACKAGES
    for path in (ROOT / package).rglob("*.py")
}


@cache
def get_nodes(module):
    return list(ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))))


@cache
def get_imports(module):
    """Return (module, name or None, whether it is relative) for imports at any depth."""
    imports = []
    path_parts = module.split(".")
    if FILES[module].stem == "__init__":
        path_parts.append("__init__")
    for node in get_nodes(module):
        if isinstance(node, ast.Import):
            imports += [(alias.name, None, False) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = ".".join(filter(None, [*path_parts[: -node.level], node.module]))
            for name in (alias.name for alias in node.names):
                target = (
                    (f"{source}.{name}", None) if f"{source}.{name}" in FILES else (source, name)
                )
                imports.append((*target, bool(node.level)))
    return imports


def get_edges():
    return [
        (module, target)
        for module in FILES
        for target, *_ in get_imports(module)
        if target in FILES
    ]


def find_cycle(pairs):
    sorter = TopologicalSorter()
    for first, second in pairs:
        sorter.add(first, second)
    try:
        sorter.prepare()
    except CycleError as error:
        return " <- ".join(error.args[1])
    return None


def find_sibling_ancestors(first, second):
    """Return the two members of one package that contain these two modules."""
    first_parts, second_parts = first.split("."), second.split(".")
    for depth in range(1, min(len(first_parts), len(second_parts)) + 1):
        if first_parts[:depth] != second_parts[:depth]:
            return ".".join(first_parts[:depth]), ".".join(second_parts[:depth])
    return None


def get_exports(module):
    for node in get_nodes(module) if FILES[module].stem == "__init__" else ():
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return ast.literal_eval(node.value)
    return ()


@pytest.mark.parametrize("package", PACKAGES)
def test_packages_import_only_lower_layers(package):
    modules = [module for module in FILES if module.partition(".")[0] == package]
    imported_packages = {
        target.partition(".")[0]
        for module in modules
        for target, _, relative in get_imports(module)
        if not relative
    }
    assert "numpy" in imported_packages
    assert not imported_packages & FORBIDDEN[package]


def test_no_cycle_among_modules():
    assert find_cycle([*get_edges(), ("hyprl_spec", "training.policies.joint_policy")])
    assert not find_cycle(get_edges())


def test_no_cycle_among_packages():
    assert not find_cycle(filter(None, (find_sibling_ancestors(*edge) for edge in get_edges())))


def test_training_packages_import_only_lower_layers():
    assert {path.parent.name for path in ROOT.glob("training/*/__init__.py")} == {*TRAINING_ORDER}
    rank = {f"training.{name}": index for index, name in enumerate(TRAINING_ORDER)}
    ancestors = {edge: find_sibling_ancestors(*edge) for edge in get_edges()}
    pairs = {edge: pair for edge, pair in ancestors.items() if pair and set(pair) <= rank.keys()}
    assert pairs
    assert not [edge for edge, (first, second) in pairs.items() if rank[first] < rank[second]]


def test_package_imports_only_exported_names():
    assert not [
        f"{module} imports {name} from {target}"
        for module in FILES
        for target, name, _ in get_imports(module)
        if target in FILES and target.partition(".")[0] != module.partition(".")[0]
        if (name not in get_exports(target) if name else not get_exports(target))
    ]


def test_only_rllib_package_imports_ray_and_none_imports_mock():
    def find_importers(library):
        return {
            module
            for module in FILES
            for target, *_ in get_imports(module)
            if target.partition(".")[0] == library
        }

    assert {".".join(module.split(".")[:2]) for module in find_importers("ray")} == {
        "training.rllib"
    }
    assert not find_importers("unittest")


def test_only_internals_uses_private_ray_names():
    """A private name is Ray's if it is imported from Ray, or used and nowhere defined by us."""
    private = re.compile(
        r"_(?!_|asdict|fields|replace)"
    )  # those of imported_packages tuples are public
    violating_modules = set()
    for module in (name for name in FILES if name.startswith("training.rllib")):
        used_names = {node.attr for node in get_nodes(module) if isinstance(node, ast.Attribute)}
        used_names -= {node.name for node in get_nodes(module) if isinstance(node, ast.FunctionDef)}
        used_names -= {
            node.attr
            for node in get_nodes(module)
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if ast.unparse(node.value) == "self"
        }
        for target, name, _ in get_imports(module):
            if target.startswith("ray"):
                used_names |= {*target.split("."), name or ""}
        if any(map(private.match, used_names)):
            violating_modules.add(module)
    assert violating_modules == {"training.rllib.internals"}


def test_only_migrations_know_old_run_formats():
    old_format = re.compile(r"""format[ _-][12]\b|format["']\]\s*(?:==|<=?)\s*\d""", re.IGNORECASE)
    modules = [
        module
        for module, path in FILES.items()
        if module.startswith("training") and old_format.search(path.read_text(encoding="utf-8"))
    ]
    assert modules
    assert not [module for module in modules if not module.startswith("training.runs.migrations")]
