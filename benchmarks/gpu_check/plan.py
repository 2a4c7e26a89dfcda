"""The checks in their order: first what has never run on a card, then speed, then the slower tools."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Check:
    """
    Attributes:
        function: as `module:name`. It is called with `arguments`, and yields rows of the table.
        limit: the seconds after which it is taken to hang.
        is_needed: whether the later checks are pointless if it does not pass.
    """

    name: str
    function: str
    arguments: tuple[Any, ...] = ()
    limit: float = 45
    is_needed: bool = False


_JOBS = "benchmarks.gpu_check.jobs"
_TOOLS = "benchmarks.gpu_check.tools"
_VALUE = {"outcome": "value"}
_SURVIVAL = {"outcome": "survival"}
_CLINICAL: dict[str, Any] = {"covariates": "age,sex"}
_NEWEST_TESTS = (
    "test_outcomes.py",
    "test_outcome_markers.py",
    "test_depth.py",
    "test_batches.py",
    "test_thresholds.py",
    "test_panel.py",
    "test_normal_scores.py",
    "test_usage.py",
)


def _small(
    name: str, command: str, cohort: dict[str, Any] | None = None, *, limit: float = 60, **options: Any
) -> Check:
    """A job on both devices. `cohort` has the keywords of `jobs.simulated`, and `options` are the command's."""
    return Check(name, f"{_JOBS}:small", (command, cohort or {}, options), limit)


def _large(
    name: str,
    command: str,
    cohort: dict[str, Any] | None = None,
    *,
    target: float | None = None,
    **options: Any,
) -> Check:
    """The same at exon scale. `target` is in seconds on an H100."""
    return Check(f"exon scale: {name}", f"{_JOBS}:large", (command, cohort or {}, options, target), 90)


CHECKS = [
    Check("the GPU", f"{_TOOLS}:card", limit=60, is_needed=True),
    # The first two compile most of the kernels, CuPy's and Numba's.
    _small("auto: normal scores, thinned counts", "evaluate", methods="auto", limit=120),
    _small("default methods: thinned counts, thresholds", "evaluate", limit=120),
    _small("batch centring", "evaluate", {"n_batches": 4}),
    _small("survival, covariates and a layer", "evaluate", _SURVIVAL | {"has_layer": True}, **_CLINICAL),
    _small("a value and covariates, in batches", "evaluate", _VALUE | {"n_batches": 4}, **_CLINICAL),
    _small("panel, three classes", "evaluate", {"n_classes": 3}, methods="panel"),
    _small("panel, survival", "evaluate", _SURVIVAL, methods="panel"),
    _small("classes and a layer", "evaluate", {"has_layer": True}),
    _small("a set specificity", "evaluate", specificity=0.9),
    _small("exon usage", "evaluate", {"exons_per_gene": 10, "n_skipped": 10}, normalize="usage"),
    _small("a model for another laboratory", "predict"),
    _small("a model of survival and covariates", "predict", _SURVIVAL, **_CLINICAL),
    _small("markers of classes", "markers"),
    _small("markers of a value", "markers", _VALUE),
    _small("markers of survival", "markers", _SURVIVAL),
    Check("tests of the same parts", f"{_TOOLS}:tests", _NEWEST_TESTS, 120),
    _large("evaluate", "evaluate", target=2),
    _large("svm, 1,000 permutations", "evaluate", target=2, methods="svm", repeats=1, permutations=1000),
    _large("markers", "markers"),
    _large("survival and covariates", "evaluate", _SURVIVAL, **_CLINICAL),
    Check("the wavelet kernels", f"{_TOOLS}:kernels", ("wavelet_kernels",), 60),
    Check("the criteria's kernels", f"{_TOOLS}:kernels", ("criteria_kernels",)),
    Check("the launch sweep", f"{_TOOLS}:kernels", ("sweep",), 60),
    Check("memcheck of the newer kernels", f"{_TOOLS}:sanitized", ("memcheck",), 60),
    Check("racecheck of the newer kernels", f"{_TOOLS}:sanitized", ("racecheck",), 60),
    Check("cuML's SVC", f"{_TOOLS}:cuml"),
    Check("a Dask worker", f"{_JOBS}:on_a_worker"),
]
