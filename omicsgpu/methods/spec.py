"""All that is known of a method apart from its arithmetic."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from numbers import Real
from typing import Any, NamedTuple

from omicsgpu.device.choice import Work
from omicsgpu.messages import InputError, require_choice, require_whole
from omicsgpu.options import FILTERS, PRIORS
from omicsgpu.transforms.dca_settings import DCASettings
from omicsgpu.transforms.normalisation import ON_ANY_SCALE


@dataclass(frozen=True)
class MethodSettings:
    """The options that some methods take."""

    top: int = 10
    filter: str = "expressed"
    dca: DCASettings = DCASettings()  # noqa: RUF009
    seed: int = 0
    priors: str = "equal"
    specificity: float | None = None
    sensitivity: float | None = None

    def __post_init__(self) -> None:
        require_whole("top", self.top, 1)
        require_choice("filter", self.filter, FILTERS)
        require_whole("seed", self.seed, 0)
        require_choice("priors", self.priors, PRIORS)
        if self.specificity is not None and self.sensitivity is not None:
            raise InputError(
                "One threshold cannot reach both --specificity and --sensitivity. Give one of them."
            )
        for name, share in (("specificity", self.specificity), ("sensitivity", self.sensitivity)):
            if share is not None and not (isinstance(share, Real) and 0 < share < 1):
                raise InputError(f"--{name} must be above 0 and below 1, such as 0.95, not {share!r}.")

    @property
    def equal_priors(self) -> bool:
        return self.priors == "equal"


class Cost(NamedTuple):
    """Roughly what a fold of n samples and p features costs, leaving out what only the host can do.

    Attributes:
        cubes, squares: its float64 operations, as multiples of n³ and of n².
        passes: its visits to the matrix's values, as a multiple of n p.
        needs_gram: whether the cohort's Gram matrix is made for it.
    """

    cubes: float = 0.0
    squares: float = 0.0
    passes: float = 0.0
    needs_gram: bool = False

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> "Cost":
        cubes, squares, passes, grams = map(sum, zip(cls(), *costs, strict=True))
        return cls(cubes, squares, passes, grams > 0)

    def work(self, n_samples: int, n_features: int, n_folds: int) -> Work:
        n_values = n_samples * n_features
        each_fold = self.cubes * n_samples**3 + self.squares * n_samples**2
        gram = self.needs_gram * n_samples * n_values
        return Work(n_values, gram + n_folds * each_fold, n_values * (1 + n_folds * self.passes))


@dataclass(frozen=True)
class MethodSpec:
    """A method, or one half of a method that joins a selector to a classifier.

    Attributes:
        build: makes it from the settings.
        description: for the methods paragraph. `{dca}` and `{top}` stand for those settings.
        spellings: other names, in lower-case letters alone.
        saved_types: the dataclasses that its fit is made of; none if that cannot be saved.
        needs_counts: whether it takes raw counts, and so no normalisation and no centring of batches.
        filters: whether the low-count filter limits it.
        settings: those of `top`, `dca` and `priors` that it follows.
        calibrated: whether it calibrates its own probabilities, for equal priors.
        blendable: whether it serves values and survival too, and can be joined with layers and covariates.
        library: the module and the package of an optional library that it needs.
    """

    name: str
    build: Callable[[MethodSettings], Any]
    description: str
    cost: Cost = Cost()  # noqa: RUF009
    spellings: tuple[str, ...] = ()
    saved_types: tuple[type, ...] = ()
    needs_counts: bool = False
    filters: bool = False
    settings: tuple[str, ...] = ("priors",)
    calibrated: bool = False
    blendable: bool = False
    library: tuple[str, str] | None = None

    def require_library(self) -> None:
        if self.library is not None and find_spec(self.library[0]) is None:
            raise InputError(
                f"Method {self.name!r} needs {self.library[1]}, which is not installed. "
                "Install the 'compare' extra: in a clone, pip install '.[compare]'."
            )

    def require_input(self, scale: str, normalize: str) -> None:
        method = f"Method {self.name!r}" if self.name else "An estimator that starts with Voom or PoissonLDA"
        if self.needs_counts and normalize in ON_ANY_SCALE:
            raise InputError(
                f"{method} models counts, and cannot work on the values that --normalize {normalize} gives. "
                "Use another normalisation, or another method, such as 'auto'."
            )
        if self.needs_counts and scale != "counts":
            raise InputError(
                f"{method} needs raw counts, and these values are on the {scale} scale. "
                "Use another method, such as 'auto'."
            )
