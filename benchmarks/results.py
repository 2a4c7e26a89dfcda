"""A run's rows as records, a Markdown table and a plot."""

import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
from matplotlib.figure import Figure
from threadpoolctl import threadpool_info

from benchmarks.harness import Row, Shape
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
    "evaluate dca-svm": "dca_svm",
    "evaluate svm": "svm",
    "dca": "dca",
    "feature_scores": "feature_scores",
}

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
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "gpu": gpu,
        "blas": blas,
        "versions": {
            "python": platform.python_version(),
            **{name: installed[name] for name in _PACKAGES if name in installed},
        },
    }


def record(case: str, shape: Shape, row: Row) -> Record:
    ratio = None if row.peer is None else row.peer.seconds / row.ours.seconds
    goals = {}
    if row.ratio is not None:
        goals[f"{row.ratio:.3g}×"] = ratio is not None and ratio >= row.ratio
    if row.seconds is not None:
        goals[f"{row.seconds:g} s"] = row.ours.seconds <= row.seconds
    if row.megabytes is not None:
        goals[f"{row.megabytes:g} MB"] = row.ours.megabytes <= row.megabytes
    return {
        "case": case,
        "name": row.name,
        "shape": list(shape),
        "seconds": round(row.ours.seconds, 6),
        "megabytes": round(row.ours.megabytes),
        "peer": row.peer_name or None,
        "peer_seconds": None if row.peer is None else round(row.peer.seconds, 6),
        "floor_seconds": None if row.floor is None else round(row.floor, 6),
        "targets": {goal: bool(met) for goal, met in goals.items()},
    }


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def cells(entry: Record) -> list[str]:
    seconds, peer, floor = entry["seconds"], entry["peer_seconds"], entry["floor_seconds"]
    return [
        entry["name"],
        "{:,} × {:,}".format(*entry["shape"]),
        _short(seconds),
        f"{entry['megabytes']:,}",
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
    for title, chosen in (
        ("With a target", [r for r in rows if r["targets"]]),
        ("The rest", [r for r in rows if not r["targets"]]),
    ):
        lines += [
            "",
            f"### {title}",
            "",
            "| Job | Samples × features | s | MB | Peer | Speed-up | Over floor | Target |",
            "|---|---|--:|--:|---|--:|--:|---|",
        ]
        lines += [f"| {' | '.join(cells(entry))} |" for entry in chosen]
    return "\n".join(lines) + "\n"


def can_plot(rows: list[Record]) -> bool:
    return any(entry["case"] in _PLOTTED.values() for entry in rows)


def plot(rows: list[Record], path: Path) -> None:
    """Time against the matrix's size, for our function in Python and its first peer."""
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    for axes, (title, case) in zip(
        figure.subplots(1, len(_PLOTTED), sharey=True), _PLOTTED.items(), strict=True
    ):
        points: dict[int, Record] = {}
        for entry in rows:
            if entry["case"] == case and entry["name"].startswith(title):
                points.setdefault(entry["shape"][0] * entry["shape"][1], entry)
        for key, colour, marker in (
            (("peer_seconds", "#D55E00", "s"), ("seconds", "#0072B2", "o")) if points else ()
        ):
            label = "omicsgpu" if key == "seconds" else next(iter(points.values()))["peer"].split(",")[0]
            axes.loglog(
                list(points), [entry[key] for entry in points.values()], marker, color=colour, label=label
            )
            axes.legend(fontsize=8, loc="upper left")
        axes.set(title=title, xlabel="samples × features")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("seconds")
    figure.savefig(path, dpi=100)
