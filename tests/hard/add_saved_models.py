"""Save each kind of fit that `saved/` lacks, with its answers: `python tests/hard/add_saved_models.py`.

Files already there are never rewritten, since their purpose is to be old. A new format version gets a folder.
"""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from hard.kinds import KINDS, answers, table

from conjugant.support.storage import FORMAT_VERSION

if __name__ == "__main__":
    folder = Path(__file__).parent / "saved" / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for kind, make in KINDS.items():
        if not (path := folder / f"{kind}.cj").exists():
            fit = make(table())
            path.with_suffix(".json").write_text(json.dumps(answers(fit)) + "\n")
            fit.save(path)
            print("Added", path.name)
