"""What holds for the source as a whole, besides the contracts on its imports."""

import ast
from collections import Counter
from pathlib import Path

import conjugant as cj


def test_each_class_name_has_one_meaning():
    modules = (ast.parse(path.read_text("utf-8")) for path in Path(cj.__file__).parent.rglob("*.py"))
    names = Counter(node.name for module in modules for node in module.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
