"""`--device auto`: the device on which a job should end sooner, going by its size and the card."""

from dataclasses import dataclass

from omicsgpu.device.arrays import CPU, CUDA, Device, cuda_problem
from omicsgpu.device.card import card, cuda_has_started, kernels_are_cached
from omicsgpu.device.threads import core_count
from omicsgpu.messages import DeviceError, logger, require_choice
from omicsgpu.options import DEVICES

# docs/gpu.md says where these figures come from.
_CORE_OPERATIONS_PER_SECOND = 6e10
_CORE_VALUES_PER_SECOND = 5e8
_CORE_SCALING = 0.5
_CARD_SHARE = 0.5
_CARD_VALUES_PER_SECOND = 1e10
_UPLOADED_VALUES_PER_SECOND = 1e9
_LAUNCH_SECONDS = 0.3
_START_SECONDS = 1.6
_COMPILE_SECONDS = 40.0

_TOO_SMALL = "it is the faster device for a job of this size"


@dataclass(frozen=True)
class Work:
    """The part of a job that either device can do.

    Attributes:
        n_values: the size of the matrix.
        operations: float64 operations in matrix products and factorisations.
        visits: how often some value is read, changed and written.
    """

    n_values: int
    operations: float = 0.0
    visits: float = 0.0

    def seconds_on_cpu(self) -> float:
        alone = self.operations / _CORE_OPERATIONS_PER_SECOND + self.visits / _CORE_VALUES_PER_SECOND
        return alone / core_count() ** _CORE_SCALING

    def seconds_on_card(self) -> float:
        """Apart from the fixed costs."""
        products = self.operations / (_CARD_SHARE * card().operations_per_second)
        return products + self.visits / _CARD_VALUES_PER_SECOND + self.n_values / _UPLOADED_VALUES_PER_SECOND


def _fixed_seconds() -> float:
    starting = 0.0 if cuda_has_started() else _START_SECONDS
    compiling = 0.0 if kernels_are_cached() else _COMPILE_SECONDS
    return _LAUNCH_SECONDS + starting + compiling


def _reason_for_cpu(work: Work | None) -> str:
    """Why the GPU should not do this work; "" if it should. A small job does not even load CuPy."""
    if work is None:
        return cuda_problem()
    on_cpu = work.seconds_on_cpu()
    if on_cpu <= _LAUNCH_SECONDS or on_cpu <= _fixed_seconds():
        return _TOO_SMALL
    return cuda_problem() or (_TOO_SMALL if on_cpu <= _fixed_seconds() + work.seconds_on_card() else "")


def choose_device(name: str, work: Work | None = None) -> Device:
    """Turn `auto`, `cpu` or `cuda` into a device that works. With no `work` given, `auto` takes any usable GPU."""
    require_choice("device", name, DEVICES)
    if name == "cpu":
        return CPU
    if name == "cuda" and cuda_problem():
        raise DeviceError(
            f"Device 'cuda' is not available: {cuda_problem()}. It needs an NVIDIA GPU, its driver, and this "
            "package's 'cuda12' or 'cuda13' extra. Use --device cpu to run without a GPU."
        )
    reason = "" if name == "cuda" else _reason_for_cpu(work)
    if not reason:
        return CUDA
    logger.info("Using the CPU: %s.", reason)
    return Device("cpu", reason)
