"What our method is compared with: a frozen sentence encoder with logistic regression, and SetFit."

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from datasets import Dataset
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from acat_ascm.core.backbone import Backbone
from acat_ascm.core.classifier import infer
from acat_ascm.core.patterns import parse_pattern
from acat_ascm.sources.languages import NAME_SENTENCES

PENALTIES = (1, 10, 100)  # scikit-learn's C


def embed(backbone: Backbone, texts: Sequence[str]) -> np.ndarray:
    "`[texts, width]`, each of length one."
    prompts = backbone.template(parse_pattern("{text}", 0), 256, "middle")([{"text": text} for text in texts])
    return normalize(
        infer(lambda batch: backbone.means([prompts[i] for i in batch]), prompts, backbone.compute).numpy()
    )


def regression_answers(
    backbone: Backbone, classes: Sequence[str], texts: Sequence[str], labels: Sequence[str], new: Sequence[str]
) -> dict[str, np.ndarray]:
    "For each setting, the classes of the `new` texts. Each class's name is one more example."
    names, vectors, found = [name.replace("_", " ").replace("-", " ") for name in classes], embed(backbone, new), {}
    known = embed(backbone, texts) if len(texts) else None
    for form in NAME_SENTENCES:
        named, called = embed(backbone, [form.format(name) for name in names]), form.format("NAME")
        if known is None:
            found[called] = np.array(classes)[(vectors @ named.T).argmax(1)]
            continue
        for penalty in PENALTIES:
            regression = LogisticRegression(C=penalty, class_weight="balanced", max_iter=500)
            found[f"{called} C={penalty}"] = regression.fit(np.r_[known, named], [*labels, *classes]).predict(vectors)
    return found


@dataclass(frozen=True)
class SetFit:
    "SetFit, with its default head. It needs the `peers` extra."

    model: str = "sentence-transformers/all-mpnet-base-v2"
    batch_size: int = 16
    epochs: int = 4
    max_steps: int = -1  # no limit
    max_length: int = 256  # as in its paper, and as for us
    training_length: int | None = None  # fewer tokens while it trains, to save time

    def fit(
        self, texts: list[str], labels: list[str], seed: int, dtype: torch.dtype = torch.float32
    ) -> Callable[[list[str]], np.ndarray]:
        "A function from texts to the probabilities of the sorted labels, whose encoder runs in `dtype`."
        from setfit import SetFitModel, Trainer, TrainingArguments

        model = SetFitModel.from_pretrained(self.model, head_params={"class_weight": "balanced"})
        model.model_body.max_seq_length = self.training_length or self.max_length
        table = Dataset.from_dict({"text": texts, "label": np.unique(labels, return_inverse=True)[1]})
        with tempfile.TemporaryDirectory() as scratch:
            arguments = TrainingArguments(
                scratch, self.batch_size, self.epochs, self.max_steps, seed=seed, save_strategy="no", report_to="none"
            )
            Trainer(model=model, args=arguments, train_dataset=table).train()
        model.model_body.max_seq_length = self.max_length
        model.model_body.to(dtype)
        return lambda new: model.predict_proba(new, as_numpy=True)
