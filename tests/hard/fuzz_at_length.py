"""Fuzz with atheris: `python tests/hard/fuzz_at_length.py TARGET [libFuzzer's options]`.

TARGET is formula, question, prior or model, which build their inputs from the fuzzer's choices; or text or
archive, which take its bytes as they are. A failing input is left in the current folder.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parent.parent))
# Numba cannot compile instrumented code.
LOOPS = [
    ".".join(["conjugant", *path.with_suffix("").parts[path.parts.index("src") + 2 :]])
    for path in Path(__file__).resolve().parents[2].glob("src/conjugant/**/compiled*.py")
]
with atheris.instrument_imports(include=["conjugant"], exclude=LOOPS):
    from hard import fuzzing

    import conjugant.cli  # noqa: F401


def run(content):
    if target == "text":
        fuzzing.try_text(content.decode(errors="replace"))
    elif target == "archive":
        # Written over part of a real file, since random bytes never make a zip archive.
        model = bytearray(fuzzing.archived(fuzzing.members("poly")))
        for at in range(0, len(content) - 2, 3):
            model[int.from_bytes(content[at : at + 2]) % len(model)] = content[at + 2]
        fuzzing.try_model(model)
    else:
        choices = atheris.FuzzedDataProvider(content)
        fuzzing.TARGETS[target](lambda items: items[choices.ConsumeIntInRange(0, len(items) - 1)])


if __name__ == "__main__":
    target = sys.argv.pop(1)
    warnings.simplefilter("ignore")
    atheris.Setup([*sys.argv, f"-artifact_prefix={Path.cwd()}/", "-len_control=0", "-max_len=96"], run)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        atheris.Fuzz()
