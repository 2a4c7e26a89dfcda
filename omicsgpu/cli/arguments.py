"""The commands and their options. An option that is not given is left to the Python function's default."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from typing import Any

from omicsgpu import options
from omicsgpu.data.read_options import OPTIONS
from omicsgpu.version import __version__

Flags = dict[str, dict[str, Any]]


def _number(help: str, kind: type = int, **more: Any) -> dict[str, Any]:
    return {"type": kind, "metavar": "N" if kind is int else "X", "help": help, **more}


def _numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of whole numbers, such as 1,5,20") from None


def _times(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of times, such as 12,36,60") from None


def _out(metavar: str, help: str) -> Flags:
    return {"--out": {"metavar": metavar, "help": help, "required": True}}


_DATA: Flags = {
    "data": {
        "nargs": "+",
        "metavar": "DATA",
        "help": "a matrix or store, several to pool, or per-sample files or their folder",
    }
}
_READING: Flags = {
    f"--{option.name.replace('_', '-')}": {
        "metavar": option.metavar,
        "choices": option.choices,
        "help": option.help,
        "action": "append" if option.repeatable else "store",
    }
    for option in OPTIONS
}
# The commands that take one matrix say so themselves, which is clearer than an unknown option.
_READING_ONE: Flags = _READING | {"--layer": {"action": "append", "help": SUPPRESS}}
_DEVICE: Flags = {
    "--device": {"choices": options.DEVICES, "help": "default: auto, whichever should be faster"}
}
_MEMORY: Flags = {
    "--memory": {"metavar": "SIZE", "help": "such as 2GB, on the host and the GPU (default: what is free)"}
}
_ENGINE: Flags = {
    **_DEVICE,
    **_MEMORY,
    "--scheduler": {"metavar": "ADDRESS", "help": "run on the workers of this Dask scheduler"},
    "--workers": _number("start this many Dask workers on this machine"),
}
_DCA: Flags = {
    "--wavelet": {"metavar": "NAME", "help": "an orthogonal wavelet (default: db8)"},
    "--mode": {"metavar": "NAME", "help": "periodization (default), symmetric, reflect or zero"},
    "--level": _number("default: 7, or fewer for up to 64 samples"),
    "--cutoff": _number("detail bands up to this level keep one component (default: 2)"),
    "--variance": _number("the share of variance that other bands keep (default: 0.95)", float),
}
_SEED: Flags = {"--seed": _number("default: 0")}
_NORMALIZE: Flags = {
    "--normalize": {"choices": options.NORMALIZATIONS, "help": "default for counts: cpm; in markers, tmm"}
}
_LEARNING: Flags = {
    "--top": _number("how many features to select (default: 10)"),
    **_NORMALIZE,
    "--filter": {
        "choices": options.FILTERS,
        "help": "none: treat low counts as the papers do (default: expressed)",
    },
    "--priors": {"choices": options.PRIORS, "help": "training: leave thresholds as fitted (default: equal)"},
    **_SEED,
}
_FOLDS: Flags = {
    "--folds": {
        "type": lambda text: int(text) if text.isdecimal() else text,
        "metavar": "N|halves|batch",
        "help": "default: 5; or one half-and-half split per repeat; or hold out each batch",
    },
    "--repeats": _number("default: 5"),
}
_OPERATING_POINT: Flags = {
    "--specificity": _number("set the threshold in training to reach this, such as 0.95", float),
    "--sensitivity": _number("or this", float),
}
_NEW_COHORT: Flags = {
    "--prevalence": {
        "metavar": "P",
        "help": "the positive class's expected share, or CLASS=P,... (default: equal)",
    },
    "--recentre": {
        "action": "store_true",
        "help": "centre a whole new cohort on itself, assuming --prevalence or training's mix of classes",
    },
}
_MODEL: Flags = {"model": {"metavar": "MODEL", "help": "a file written by train"}}
_ALLOW_MISSING: Flags = {
    "--allow-missing": {"action": "store_true", "help": "give missing features their training means"}
}
_TEST: Flags = {
    "--test": {"metavar": "DATA", "help": "train on all samples, and predict this cohort"},
    "--test-samples": {"metavar": "SHEET", "help": "its sample sheet"},
    "--test-scale": {**_READING["--scale"], "help": "its scale"},
    "--test-label": {"metavar": "COLUMN", "help": "its column of classes"},
    "--test-value": {"metavar": "COLUMN", "help": "its column of values"},
    "--test-time": {"metavar": "COLUMN", "help": "its column of times"},
    "--test-event": {**_READING["--event"], "help": "its column of events"},
    "--test-layer": {**_READING["--layer"], "help": "its matrix for a --layer; may be repeated"},
    **_NEW_COHORT,
}
_REPORT: Flags = {
    "--no-report": {
        "dest": "report",
        "action": "store_false",
        "help": "leave out the HTML report and its figures",
    }
}
_RESULTS = _out("DIR", "the folder for the results") | _REPORT
_SHARED = {"reading": _READING, "DCA": _DCA, "hardware": _ENGINE}

_COMMANDS: dict[str, tuple[str, Flags, dict[str, Flags]]] = {
    "demo": (
        "simulate a cohort, evaluate it and write the results",
        {"--out": {"metavar": "DIR", "default": options.DEMO_FOLDER, "help": "default: %(default)s"}}
        | _REPORT
        | _SEED,
        {"hardware": _ENGINE},
    ),
    "evaluate": (
        "cross-validate models of classes, of a value or of survival",
        {
            **_DATA,
            **_RESULTS,
            "--method": {
                "action": "append",
                "dest": "methods",
                "metavar": "NAME",
                "help": "may be repeated, and the first is the headline "
                f"(default for classes: {', '.join(options.DEFAULT_METHODS)}). auto and panel serve every outcome. "
                "Others, for classes: elastic-net, random-forest, "
                "plda, pca-svm, ica-svm, nfs-svm, pls-lr, rusboost, and SELECTOR-CLASSIFIER, from gra, snr, "
                "infogain, relieff or simba and gp, knn, mlp, rbf-svm, adaboost or svm",
            },
            **_FOLDS,
            "--fold-column": {"metavar": "COLUMN", "help": "the sheet's column of your own folds"},
            "--permutations": _number("test against this many permutations of the outcome"),
            **_OPERATING_POINT,
            **_LEARNING,
        },
        {"external validation": _TEST, **_SHARED},
    ),
    "audit": (
        "check whether a model's performance is real",
        {
            **_DATA,
            **_RESULTS,
            "--method": {"metavar": "NAME", "help": "what is audited: any of evaluate's (default: auto)"},
            **_FOLDS,
            "--permutations": _number("default: 100"),
            **_LEARNING,
        },
        _SHARED,
    ),
    "train": (
        "fit a model on a whole cohort, and save it",
        {
            **_DATA,
            **_out("MODEL", "the model file"),
            **_REPORT,
            "--method": {
                "metavar": "NAME",
                "help": "auto (the default) or panel; for classes also svm, dca-svm, elastic-net, plda, pca-svm, "
                "ica-svm, nfs-svm, pls-lr, or SELECTOR-gp or SELECTOR-svm, such as gra-gp",
            },
            **_OPERATING_POINT,
            **_LEARNING,
        },
        _SHARED,
    ),
    "predict": (
        "predict the class, value or survival of new samples with a saved model",
        {
            **_MODEL,
            **_DATA,
            **_out("FILE.tsv", "the table of predictions"),
            **_REPORT,
            "--times": {
                "type": _times,
                "metavar": "T,T",
                "help": "for survival: when to give its probability, in the units of training's --time",
            },
            **_ALLOW_MISSING,
            **_NEW_COHORT,
        },
        {"reading": _READING, "hardware": _DEVICE | _MEMORY},
    ),
    "explain": (
        "show which features a model uses, and which moved each sample's score",
        {
            **_MODEL,
            "data": {**_DATA["data"], "nargs": "*"},
            **_out("DIR", "the folder for the tables"),
            "--top": _number("how many features to list for each sample (default: 20)"),
            **_ALLOW_MISSING,
        },
        {"reading": _READING, "hardware": _DEVICE | _MEMORY},
    ),
    "markers": (
        "rank and test features against the outcome, and find how few will do",
        {
            **_DATA,
            **_RESULTS,
            "--criterion": {"metavar": "NAME", "help": "what ranks classes: gra (the default) or dca-t"},
            "--method": {
                "metavar": "NAME",
                "help": "of the panels: panel (the default), or gra-gp as in the paper",
            },
            "--panel-sizes": {
                "type": _numbers,
                "metavar": "N,N,...",
                "help": f"panels to cross-validate (default: {','.join(map(str, options.PANEL_SIZES))})",
            },
            **_FOLDS,
            **_LEARNING,
        },
        _SHARED | {"reading": _READING_ONE},
    ),
    "denoise": (
        "write a cohort denoised by DCA",
        {
            **_DATA,
            **_out("FILE", "a store (.h5) or a table (.tsv, .csv, also .gz)"),
            "--order": {
                "choices": options.ORDERS,
                "help": "data (default), or the file's order if it is a series",
            },
            **_NORMALIZE,
        },
        _SHARED | {"reading": _READING_ONE},
    ),
    "convert": (
        "write a matrix and its sheet as a store",
        _DATA | _out("FILE.h5", "the store") | _MEMORY,
        {"reading": _READING_ONE},
    ),
    "simulate": (
        "write simulated counts as a store",
        {
            "--n-samples": _number("how many samples", required=True),
            "--n-features": _number("how many features", required=True),
            **_out("FILE.h5", "the store"),
            "--outcome": {"choices": options.OUTCOMES, "help": "default: classes"},
            "--n-markers": _number("features that follow the outcome (default: 1%%, and at least 10)"),
            "--n-classes": _number("default: 2"),
            "--imbalance": _number("a tumour class's size over the normal class's (default: 3)", float),
            "--fold-change": _number("of the markers (default: 3)", float),
            "--exons-per-gene": _number("make the features exons, and the markers whole genes (default: 1)"),
            "--n-skipped": _number("genes whose second exon is skipped in a tumour class (default: 0)"),
            **_SEED,
        },
        {},
    ),
    "check": ("show what is read, and every problem at once", _DATA, {"reading": _READING}),
    "doctor": ("check the device, the libraries and each kernel", _DEVICE, {}),
}


def parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="omicsgpu",
        description="Predict classes, values or survival from RNA-seq cohorts, and find marker genes, with no leaks.",
    )
    root.add_argument("--version", action="version", version=f"omicsgpu {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, own, shared) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, argument_default=SUPPRESS)
        for flag, settings in own.items():
            command.add_argument(flag, **settings)
        for title, flags in shared.items():
            group = command.add_argument_group(title)
            for flag, settings in flags.items():
                group.add_argument(flag, **settings)
    return root
