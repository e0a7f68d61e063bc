"The real default models, on the bundled tickets."

import json
import subprocess
import sys

PROGRAM = """
import json, sys
from importlib.resources import files
import pandas as pd
from acat_ascm import ASCMClassifier

table = pd.read_csv(files("acat_ascm") / "data/tickets.csv")
labelled = table.groupby("label").head(2)
pool = table.drop(labelled.index)[:120]
classifier = ASCMClassifier(cache=sys.argv[1], verbose=False).fit(labelled["text"], labelled["label"], pool["text"])
found = {"accuracy": classifier.score(pool["text"], pool["label"]), "sources": classifier.report_["sources"]}
print(json.dumps(found | {"imported": sorted({"gensim", "datasets", "sentence_transformers"} & set(sys.modules))}))
"""


def test_a_default_fit_is_accurate_and_imports_nothing_that_it_does_not_need(tmp_path):
    found = json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path]))
    assert found["accuracy"] >= 0.9 and found["imported"] == []
    assert [source["kind"] for source in found["sources"]] == ["mask", "sentence", "sentence"]
