"""`doctor`: does this machine give the right answers?"""

import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import metadata

import numpy as np

from omicsgpu.device.arrays import CPU, Device, to_host
from omicsgpu.device.choice import choose_device
from omicsgpu.device.kernels import kernel_folder
from omicsgpu.device.threads import core_count
from omicsgpu.primitives.contrasts import Contrasts
from omicsgpu.primitives.criteria import criteria, gra_grade
from omicsgpu.primitives.wavelets import wavedec, waverec
from omicsgpu.version import __version__
from omicsgpu.workflows.evaluate import evaluate
from omicsgpu.workflows.functions import dca
from omicsgpu.workflows.stores import simulate

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "PyWavelets", "h5py", "pandas", "pyarrow", "numba")
_OPTIONAL = ("cupy", "cuml", "distributed", "dask_cuda")
_TRIAL_SHAPE = (600, 30_000)
"""Large enough to take the routes, and so to compile the kernels, that a large cohort does."""


@dataclass
class Diagnosis:
    facts: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def compare(
        self, name: str, compute: Callable[[Device], np.ndarray], device: Device, tolerance: float
    ) -> None:
        try:
            actual = compute(device)
            expected = compute(CPU)
            error = float(np.abs(actual - expected).max() / np.abs(expected).max())
        except Exception as fault:
            self.facts[name] = "failed"
            self.problems.append(f"{name} failed: {type(fault).__name__}: {fault}. Use --device cpu.")
            return
        self.facts[name] = f"differs from the CPU by {error:.1e} (limit {tolerance:.0e})"
        if not error <= tolerance:
            self.problems.append(f"{name} {self.facts[name]}. Use --device cpu.")


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape)


def _transforms(signals: np.ndarray, axis: int, device: Device) -> np.ndarray:
    bands = wavedec(device.put(signals), "db8", "symmetric", 3, axis)
    return np.concatenate(
        [to_host(part) for part in (*bands, waverec(bands, "db8", "symmetric", axis))], axis
    )


def _scores(n_samples: int, device: Device) -> np.ndarray:
    sides = (np.arange(n_samples) // np.array([[1], [2], [5]]) % 3).astype(np.int8)
    scores = criteria(device.put(_noise(6, n_samples).round(1)), Contrasts(sides))
    return np.vstack([*to_host(scores), to_host(gra_grade(scores, scores.min(axis=1), scores.max(axis=1)))])


def _margins(device: Device) -> np.ndarray:
    from sklearn.svm import SVC

    from omicsgpu.device.cuml_svc import cuml_dual

    samples = _noise(60, 200)
    signs = np.where(np.arange(60) % 3, -1.0, 1.0)
    kernel = samples @ samples.T
    bounds = np.where(signs > 0, 0.006, 0.003)
    if device.is_cuda:
        return kernel @ cuml_dual(device.put(kernel), signs, bounds)
    machine = SVC(kernel="precomputed", tol=1e-6).fit(kernel, signs, sample_weight=bounds)
    return machine.decision_function(kernel) - machine.intercept_


def _held_out_scores(device: Device) -> np.ndarray:
    """On a GPU this also compiles the kernels that a run needs, which CuPy then keeps on disk."""
    cohort = simulate(n_samples=_TRIAL_SHAPE[0], n_features=_TRIAL_SHAPE[1])
    return evaluate(cohort, repeats=1, permutations=1, device=device.name).predictions["score"].to_numpy()


def doctor(*, device: str = "auto") -> Diagnosis:
    """List the device and the libraries. On a GPU, compare each kernel with the CPU, and cuML with libsvm."""
    chosen = choose_device(device)
    found = Diagnosis()
    installed = metadata.packages_distributions()
    found.facts |= {
        "omicsgpu": __version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}, {core_count()} cores",
        **{name: metadata.version(name) for name in _LIBRARIES},
        **{
            name: metadata.version(installed[name][0]) if name in installed else "not installed"
            for name in _OPTIONAL
        },
        "kernel files": ", ".join(sorted(path.name for path in kernel_folder().glob("*.cu"))),
        "device": chosen.name + (f" ({chosen.fallback})" if chosen.fallback else ""),
    }
    if not found.facts["kernel files"]:
        found.problems.append(f"There are no kernel files in {kernel_folder()}. Install omicsgpu again.")
    if not chosen.is_cuda:
        found.facts["kernels"] = "not run, as no GPU is in use"
        return found

    from omicsgpu.device.cuml_svc import cuml_available

    for dtype, tolerance in ((np.float32, 1e-5), (np.float64, 1e-12)):
        for shape, axis in (((301, 40), 0), ((40, 301), 1), ((70_001, 2), 0)):
            name = f"wavelets, {np.dtype(dtype)}, length {shape[axis]} on axis {axis}"
            found.compare(name, partial(_transforms, _noise(*shape).astype(dtype), axis), chosen, tolerance)
    for n_samples in (90, 875, 20_001):
        found.compare(f"criteria and grade, {n_samples} samples", partial(_scores, n_samples), chosen, 1e-9)
    found.compare("DCA", lambda where: dca(_noise(50, 80), device=where.name), chosen, 1e-8)
    found.compare("the default methods", _held_out_scores, chosen, 1e-6)
    if cuml_available():
        found.compare("cuML's SVC", _margins, chosen, 1e-3)
    return found
