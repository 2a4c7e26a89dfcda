"""The choices of `--normalize`, as transforms."""

from dataclasses import dataclass

import numpy as np

from omicsgpu.engine.source import Source, depth_shift
from omicsgpu.engine.stream import Engine
from omicsgpu.messages import InputError, require_choice
from omicsgpu.options import NORMALIZATIONS
from omicsgpu.study.study import Samples, Study
from omicsgpu.study.transform import Transform
from omicsgpu.transforms.offsets import Offsets
from omicsgpu.transforms.ranks import ranked
from omicsgpu.transforms.scaling import FITTED, Scaling, fit_scalings, shift_of

ON_ANY_SCALE = ("rank", "usage")


class PerMillion(Transform):
    """Counts per million of each sample's own library. Other values stay as they are."""

    def fit(self, source: Source, engine: Engine, train: np.ndarray) -> Transform:
        return per_million(source)


@dataclass(frozen=True)
class ScaledPerMillion(Transform):
    """Counts per million of a library that is scaled against the training samples. `kind` is one of `FITTED`."""

    kind: str

    def fit(self, source: Source, engine: Engine, train: np.ndarray) -> Transform:
        fits = fit_scalings(self.kind, source, engine, train)
        return Offsets(np.array([shift_of(source, factors) for _, factors in fits]))


def per_million(source: Source) -> Transform:
    return Transform() if source.library_size is None else Offsets(depth_shift(source.library_size)[None])


def normalisation_for(scale: str, normalize: str | None, for_counts: str = "cpm") -> str:
    """The normalisation in force: `none` where values other than counts are used as they come."""
    if normalize is not None:
        require_choice("normalize", normalize, NORMALIZATIONS)
    if normalize in FITTED and scale != "counts":
        raise InputError(
            f"--normalize {normalize} needs counts, and these values are on the {scale} scale. "
            "Leave it out, or use --normalize rank."
        )
    if scale != "counts" and normalize not in ON_ANY_SCALE:
        return "none"
    return normalize or for_counts


def transform_named(normalize: str) -> Transform:
    """Ranks and usage need none of their own: they are in the study's matrix already, and are no counts."""
    return ScaledPerMillion(normalize) if normalize in FITTED else PerMillion()


def prepared_study(source: Source, engine: Engine, normalize: str) -> Study:
    """A study whose matrix is ready for this normalisation. For `usage`, which needs genes, see `usage_study`."""
    study = Study(engine.shared(source), engine)
    if normalize != "rank":
        return study
    return Study(engine.shared(ranked(study.source, engine)), engine, unranked=study, notices=study.notices)


def fit_on_all(study: Study, normalize: str) -> tuple[Scaling | None, Samples]:
    """The normalisation fitted on all samples: the reference that it froze, if any, and those samples."""
    source = study.source
    if normalize not in FITTED:
        return None, Samples(study, per_million(source))
    scaling, factors = next(
        fit_scalings(normalize, source, study.engine, np.ones((1, source.n_samples), bool))
    )
    return scaling, Samples(study, Offsets(shift_of(source, factors)[None]))


def new_samples(study: Study, scaling: Scaling | None = None) -> Samples:
    """A study's samples, each normalised alone against what training froze."""
    source = study.source
    if scaling is None:
        return Samples(study, per_million(source))
    return Samples(study, Offsets(shift_of(source, scaling.factors(source, study.engine))[None]))


def depth_offsets(samples: Samples) -> np.ndarray | None:
    """What was taken off each sample's log counts; None for other values. voom needs it to get the counts back."""
    return samples.transform.offsets[0] if isinstance(samples.transform, Offsets) else None
