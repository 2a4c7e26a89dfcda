"""Saying which options a run's methods do not follow."""

from collections.abc import Iterator, Mapping

from omicsgpu.data.design import Design
from omicsgpu.messages import listing
from omicsgpu.methods.spec import MethodSettings, MethodSpec
from omicsgpu.transforms.normalisation import ON_ANY_SCALE

_FLAGS = {"top": "--top", "dca": "the options of DCA", "priors": "--priors"}


def unused_options(
    specs: Mapping[str, MethodSpec], settings: MethodSettings, normalize: str | None, design: Design
) -> Iterator[str]:
    """A notice for each option that is off its default and that some of these methods ignore."""
    changed = [
        name for name in (*_FLAGS, "filter") if getattr(settings, name) != getattr(MethodSettings(), name)
    ]
    ignoring = {
        flag: [title for title, spec in specs.items() if name not in spec.settings]
        for name, flag in _FLAGS.items()
        if name in changed
    }
    scales_counts = normalize not in (None, *ON_ANY_SCALE)
    on_counts = {"--filter": "filter" in changed, f"--normalize {normalize}": scales_counts}
    for flag, given in on_counts.items():
        if given and design.cohort.scale != "counts":
            yield f"{flag} is ignored, since the values are not counts."
    raw = [title for title, spec in specs.items() if spec.needs_counts]
    ignoring |= {flag: raw for flag, given in on_counts.items() if given}
    if design.centred_batches is not None:
        ignoring["the batches, which cannot be centred in raw counts"] = raw
    for flag, titles in ignoring.items():
        if titles:
            yield f"Ignored by {listing(titles, 10)}: {flag}."
