"""A run's rows as records, a Markdown table and a plot."""

import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from threadpoolctl import threadpool_info

from benchmarks.harness import Case, Row, Shape
from omicsgpu.device.arrays import Device
from omicsgpu.device.threads import core_count

_PACKAGES = (
    *(
        "omicsgpu",
        "numpy",
        "scipy",
        "scikit-learn",
        "pywavelets",
        "pandas",
        "pyarrow",
        "h5py",
        "numba",
        "dask",
    ),
    *(
        "ptwt",
        "torch",
        "illico",
        "gpy",
        "cupy-cuda12x",
        "cupy-cuda13x",
        "cuml-cu13",
        "rapids-singlecell-cu13",
    ),
)
_PLOTTED = {
    "dca_svm": "PyWavelets + scikit-learn",
    "svm": "NumPy Gram matrix + SVC",
    "dca": "PyWavelets + PCA",
    "feature_scores": "SciPy in blocks",
}
"""Each case, and how the name of its plotted peer begins."""
_HEADING = (
    "| Job | Samples × features | s | Peak MB | Peer | Speed-up | Over floor | Target |",
    "|---|---|--:|--:|---|--:|--:|---|",
)

Record = dict[str, Any]


def machine(device: Device) -> Record:
    info = Path("/proc/cpuinfo")
    names = (
        [line.split(":")[1].strip() for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    installed = {distribution.name.lower(): distribution.version for distribution in metadata.distributions()}
    blas = next(
        (
            f"{b['internal_api']} ({b.get('architecture')})"
            for b in threadpool_info()
            if b["user_api"] == "blas"
        ),
        "",
    )
    gpu = device.xp.cuda.runtime.getDeviceProperties(0)["name"].decode() if device.is_cuda else None
    return {
        "cpu": next(iter(names), platform.processor()),
        "cores": core_count(),
        "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9),
        "gpu": gpu,
        "blas": blas,
        "versions": {
            "python": platform.python_version(),
            **{name: installed[name] for name in _PACKAGES if name in installed},
        },
    }


def _verdicts(row: Row) -> dict[str, bool]:
    """Whether each target was met. One that lacks its measurement was not."""
    seconds = row.ours.seconds
    met = {}
    if row.ratio is not None:
        met[f"{row.ratio:.3g}×"] = row.peer is not None and row.peer.seconds >= row.ratio * seconds
    if row.seconds is not None:
        met[f"{row.seconds:g} s"] = seconds <= row.seconds
    if row.megabytes is not None:
        met[f"{row.megabytes:g} MB"] = row.ours.megabytes is not None and row.ours.megabytes <= row.megabytes
    if row.gram_products is not None:
        met[f"{row.gram_products:g} Gram products"] = (
            row.floor is not None and seconds <= row.gram_products * row.floor
        )
    return {target: bool(verdict) for target, verdict in met.items()}


def record(case: Case, shape: Shape, row: Row) -> Record:
    return {
        "case": case.run.__name__,
        "headline": case.is_headline(shape),
        "name": row.name,
        "shape": list(shape),
        "seconds": round(row.ours.seconds, 6),
        "megabytes": None if row.ours.megabytes is None else round(row.ours.megabytes),
        "peer": None if row.peer is None else ", ".join(filter(None, [row.peer_name, row.peer.caveat])),
        "peer_seconds": None if row.peer is None else round(row.peer.seconds, 6),
        "floor_seconds": None if row.floor is None else round(row.floor, 6),
        "targets": _verdicts(row),
    }


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def cells(entry: Record) -> list[str]:
    seconds, peer, floor = entry["seconds"], entry["peer_seconds"], entry["floor_seconds"]
    return [
        entry["name"],
        "{:,} × {:,}".format(*entry["shape"]),
        _short(seconds),
        "" if entry["megabytes"] is None else f"{entry['megabytes']:,}",
        "" if peer is None else f"{entry['peer']}: {_short(peer)} s",
        "" if peer is None else f"{_short(peer / seconds)}×",
        "" if floor is None else f"{seconds / floor:.1f}",
        ", ".join(f"{goal} {'met' if met else '**missed**'}" for goal, met in entry["targets"].items()),
    ]


def markdown(run: Record) -> str:
    host = run["machine"]
    lines = [
        f"Measured on {host['cores']} cores of an {host['cpu']} with {host['memory_gb']} GB and {host['blas']}; "
        f"GPU: {host['gpu'] or 'none'}.",
        ", ".join(f"{name} {version}" for name, version in host["versions"].items()) + ".",
    ]
    rows = sorted(run["rows"], key=lambda entry: run["cases"].index(entry["case"]))
    headline = sorted((entry for entry in rows if entry["headline"]), key=lambda entry: -entry["shape"][1])
    others = [entry for entry in rows if not entry["headline"]]
    sections = {
        "The headline": headline,
        "With a target": [entry for entry in others if entry["targets"]],
        "The rest": [entry for entry in others if not entry["targets"]],
    }
    for title, chosen in sections.items():
        if chosen:
            lines += ["", f"### {title}", "", *_HEADING]
            lines += [f"| {' | '.join(cells(entry))} |" for entry in chosen]
    return "\n".join(lines) + "\n"


def can_plot(rows: list[Record]) -> bool:
    return any(entry["case"] in _PLOTTED for entry in rows)


def plot(rows: list[Record], path: Path) -> None:
    """Time against the matrix's size, for our function in Python and one peer."""
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    for axes, (case, peer) in zip(
        figure.subplots(1, len(_PLOTTED), sharey=True), _PLOTTED.items(), strict=True
    ):
        points: dict[int, Record] = {}
        for entry in rows:
            if entry["case"] == case and (entry["peer"] or "").startswith(peer):
                points.setdefault(entry["shape"][0] * entry["shape"][1], entry)
        for key, colour, marker in (
            (("peer_seconds", "#D55E00", "s"), ("seconds", "#0072B2", "o")) if points else ()
        ):
            label = "omicsgpu" if key == "seconds" else peer
            axes.loglog(
                list(points), [entry[key] for entry in points.values()], marker, color=colour, label=label
            )
            axes.legend(fontsize=8, loc="upper left")
        axes.set(title=case, xlabel="samples × features")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("seconds")
    figure.savefig(path, dpi=100)
