"Both estimators among scikit-learn's tools. Most of its checks make up numeric arrays, so those are restated on text."

import pickle
from copy import deepcopy

import datasets
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

from acat_ascm import ACatClassifier, ASCMClassifier
from acat_ascm.lessons.course import toy_texts

TEXTS, LABELS = toy_texts(18)
CHECKS = [
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_tags_renamed",
    "check_estimators_unfitted",
    "check_get_params_invariance",
    "check_mixin_order",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_set_params",
    "check_valid_tag_types",
]


@pytest.fixture(params=["ascm", "acat"])
def estimator(request, tiny):
    if request.param == "ascm":
        return ASCMClassifier(tiny, settings={"synonym_epochs": 1}, verbose=False)
    return ACatClassifier(tiny, settings={"epochs": 1}, verbose=False)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("kind", [ASCMClassifier, ACatClassifier])
def test_the_checks_that_need_no_numbers(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind())


def test_the_checks_of_a_fitted_classifier(estimator):
    arguments = deepcopy(estimator.get_params())
    assert estimator.fit(TEXTS, LABELS) is estimator and estimator.get_params() == arguments
    assert all(name.endswith("_") or name.startswith("_") for name in vars(estimator).keys() - arguments.keys())
    probabilities = estimator.predict_proba(TEXTS)
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert (estimator.classes_[probabilities.argmax(1)] == estimator.predict(TEXTS)).all()
    np.testing.assert_allclose(estimator.predict_proba(TEXTS[::-1][:7]), probabilities[::-1][:7], atol=0.05)
    assert (pickle.loads(pickle.dumps(estimator)).predict_proba(TEXTS) == probabilities).all()
    with pytest.raises(NotFittedError):
        clone(estimator).predict(TEXTS)
    for table in (pd.DataFrame({"text": TEXTS}), datasets.Dataset.from_dict({"text": TEXTS})):
        assert (estimator.fit(table, pd.Series(LABELS)).predict_proba(table) == probabilities).all()


def test_a_pipeline_under_a_search_and_cross_validation(estimator):
    table = pd.DataFrame({"id": range(18), "body": [text.upper() for text in TEXTS]})
    steps = make_pipeline(FunctionTransformer(lambda table: table["body"].str.lower()), estimator)
    grid = {f"{steps.steps[1][0]}__seed": [0, 1]}
    search = GridSearchCV(steps, grid, cv=2, scoring="neg_log_loss", error_score="raise", refit=False)
    direct = cross_val_score(estimator, TEXTS, LABELS, cv=2, scoring="neg_log_loss", error_score="raise")
    first, second = search.fit(table, LABELS).cv_results_["mean_test_score"]
    assert first == pytest.approx(direct.mean()) and first != second
