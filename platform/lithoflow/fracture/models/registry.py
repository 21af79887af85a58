"""The stage classifiers, by the ``kind`` that recipes and stored models name."""

from lithoflow.fracture.models.base import StageClassifier
from lithoflow.fracture.models.joint import JointClassifier
from lithoflow.fracture.models.single_series import SingleSeriesClassifier

CLASSIFIERS: dict[str, type[StageClassifier]] = {
    "joint": JointClassifier,  # the first entry is the default
    "lstm": SingleSeriesClassifier,
}
