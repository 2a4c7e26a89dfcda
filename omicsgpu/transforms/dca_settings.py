"""The parameters of derivative component analysis."""

from dataclasses import dataclass, fields

from omicsgpu.engine.gram import GramSummary
from omicsgpu.messages import InputError, require_choice, require_whole
from omicsgpu.primitives.wavelets import MODES, orthogonal_wavelet

_DEFAULT_LEVEL = 7
_DEFAULT_WAVELET = "db8"


@dataclass(frozen=True)
class DCASettings:
    """The paper's parameters: ψ, the boundary mode, J, τ and ρ."""

    wavelet: str = _DEFAULT_WAVELET
    mode: str = "periodization"
    level: int | None = None
    cutoff: int = 2
    variance: float = 0.95

    def __post_init__(self) -> None:
        # Every run makes the default settings, and one without DCA should not load PyWavelets.
        if self.wavelet != _DEFAULT_WAVELET:
            orthogonal_wavelet(self.wavelet)
        require_choice("mode", self.mode, MODES)
        require_whole("cutoff", self.cutoff, 0)
        if self.level is not None:
            require_whole("level", self.level, 1)
        if not 0 < self.variance <= 1:
            raise InputError(f"variance is a share, above 0 and at most 1, not {self.variance!r}.")

    @classmethod
    def of(cls, holder: object) -> "DCASettings":
        """The settings that an object holds as attributes of the same names."""
        return cls(**{field.name: getattr(holder, field.name) for field in fields(cls)})

    def level_for(self, n_samples: int) -> int:
        limit = (n_samples - 1).bit_length()
        if self.level is not None and self.level > limit:
            raise InputError(
                f"Level {self.level} is too high for DCA on {n_samples} samples: the limit is "
                f"ceil(log2 {n_samples}) = {limit}. Use --level {limit} or less, or leave it out."
            )
        return min(_DEFAULT_LEVEL, limit) if self.level is None else self.level

    @property
    def gram(self) -> GramSummary:
        """Features may be centred only where a constant signal leaves nothing in the detail bands."""
        return GramSummary(self.mode != "zero" and abs(sum(orthogonal_wavelet(self.wavelet).dec_hi)) < 1e-10)
