"Run the named tutorials, or all, with real models, and store their outputs in them, without the progress bars."

import os
import re
import sys
from pathlib import Path

import nbformat
from nbconvert.preprocessors import ExecutePreprocessor

FOLDER = Path(__file__).parent.parent / "nbs/tutorials"


def without_bars(text: str) -> str:
    lines = (line.rpartition("\r")[2] for line in text.split("\n"))
    return "".join(
        f"{line}\n" for line in lines if line.strip() and not re.search(r"\d%\||\x1b\[A|^\[IPKernelApp\]", line)
    )


if __name__ == "__main__":
    os.environ |= {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "PYTHONWARNINGS": "ignore:IProgress not found"}
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for the shell cells
    for path in [FOLDER / f"{name}.ipynb" for name in sys.argv[1:]] or sorted(FOLDER.glob("*.ipynb")):
        print(path.name, flush=True)
        runner = ExecutePreprocessor(coalesce_streams=True, record_timing=False)
        notebook, _ = runner.preprocess(nbformat.read(path, 4))
        for cell in (cell for cell in notebook.cells if cell.get("outputs")):
            for output in (output for output in cell.outputs if output.get("name") == "stderr"):
                output.text = without_bars(output.text)
            # A shell cell's two streams arrive in either order. In a terminal, the notices come before the result.
            kept = (output for output in cell.outputs if output.get("text") != "")
            cell.outputs = sorted(kept, key=lambda output: output.get("name") != "stderr")
        nbformat.write(notebook, path)
