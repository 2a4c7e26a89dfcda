import base64
import hashlib
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from sklearn.metrics import average_precision_score, confusion_matrix
from sklearn.naive_bayes import GaussianNB

import omicsgpu as og
from omicsgpu.cli import main
from omicsgpu.data.names import texts
from omicsgpu.data.outcome import Classes
from omicsgpu.evaluation import hashes
from omicsgpu.evaluation.permutation import PermutationTest
from omicsgpu.evaluation.results import Validation
from omicsgpu.methods.base import Prediction
from omicsgpu.report.curves import GRID, HeldOut
from omicsgpu.report.wording import Wording
from omicsgpu.study.splits import Split
from tests.cohorts import cohort, files, frames, mean, read

NAMES = ["<script>alert(1)</script>", "$x^$", "=1+1", "Опухоль 肿瘤 " + "very long name " * 6 + "end"]
COMMON = {"methods", "auc", "roc", "precision-recall", "confusion", "pca"}


def page(folder, name="report.html"):
    return (folder / name).read_text(encoding="utf-8")


def words(result, folder):
    """The text that a reader of the result's page sees."""
    result.save(folder)
    return unescape(re.sub(r"<[^>]*>", " ", page(folder).partition("<body>")[2]))


def listed(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def with_notices(result, *notices):
    return replace(result, about=result.about | {"notices": notices})


@pytest.fixture(scope="module")
def plain():
    return og.evaluate(cohort(effect=0.5), methods=["svm", "auto"], repeats=2)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Each command's result and folder, for four classes and names that look like markup."""
    values, sheet = frames(40, 60, n_classes=4, counts=True, effect=0.7)
    sheet["label"] = np.repeat(NAMES, 10)
    sheet["batch"] = [NAMES[place % 2] for place in range(40)]
    values.index = sheet["sample"] = [f"{NAMES[0]}{'x' * 80}{place}" for place in range(40)]
    values.columns = [f"{NAMES[place % 4]} {place}" for place in range(60)]
    genes = texts(NAMES[place % 4] for place in range(60))
    data = replace(read(values, sheet), genes=genes, symbols=genes)
    methods = {"dca-svm": "dca-svm", f"_{NAMES[1]} {NAMES[3]}": GaussianNB()}
    results = {
        "evaluate": og.evaluate(data, methods=methods, folds=2, repeats=1, permutations=3),
        "markers": og.markers(data, folds=2, repeats=1, panel_sizes=[1, 3]),
        "audit": og.audit(data, folds=2, repeats=1, permutations=3),
    }
    folders = {name: tmp_path_factory.mktemp(name) for name in results}
    for name, result in results.items():
        with_notices(result, NAMES[0]).save(folders[name])
    return results, folders


def test_the_page_opens_with_the_answer_and_shows_only_what_applies(plain, tmp_path):
    text = words(with_notices(plain, "Mind the gap."), tmp_path)
    assert mean(plain, "auto") > mean(plain, "svm")
    answer = f"svm had a balanced accuracy of {mean(plain, 'svm'):.1%}"
    assert text.index(answer) < text.index("Mind the gap.") < text.index("Performance")
    assert "The probabilities of auto assume equal priors" in text
    assert not re.search("above chance|DCA|by batch|low-count|patient", text)
    assert set(plain.figures()) == COMMON | {"calibration", "pca-3-4"}
    figures = {f"figures/evaluate-{name}.svg" for name in plain.figures()}
    assert listed(tmp_path) == {"report.html", "metrics.json", "predictions.tsv", *figures}


@pytest.mark.parametrize(
    ("size", "verdict"), [(19, "it is above chance"), (9, "it has not been shown to be above chance")]
)
def test_above_chance_rests_on_the_first_methods_own_p(plain, tmp_path, size, verdict):
    tests = dict.fromkeys(["svm", "auto"], PermutationTest(0.9, np.full(size, 0.5)))
    assert verdict in words(replace(plain, permutations=tests), tmp_path)


def test_each_command_has_its_figures(awkward):
    assert {name: set(result.figures()) for name, result in awkward[0].items()} == {
        "evaluate": COMMON | {"calibration", "permutations", "pca-batches"},
        "markers": {"volcano", "marker-values", "exon-profile", "heat-map", "top-three", "mean-variance"}
        | {"panel-size", "pca", "pca-batches"},
        "audit": {"checks", "permutations", "dca-signals"},
    }


@pytest.mark.parametrize("command", ["evaluate", "markers", "audit"])
@pytest.mark.filterwarnings("ignore:Glyph", "ignore:Matplotlib currently")
def test_names_stay_text_and_nothing_leaves_a_figure(awkward, command):
    result, folder = (part[command] for part in awkward)
    assert "<script" not in page(folder)
    assert all(name in unescape(page(folder)) for name in NAMES)
    drawn = {
        text for path in folder.glob("figures/*") for text in ElementTree.parse(path).getroot().itertext()
    }
    assert {"$x^$", "=1+1"} <= drawn
    for name, figure in result.figures().items():
        # Drawn as a user would, outside the report's style.
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        pixels = np.asarray(canvas.buffer_rgba())
        assert (pixels[[0, -1]] == 255).all() and (pixels[:, [0, -1]] == 255).all(), name


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "Chromium or its driver is not on PATH"
        )
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    for flag in ["headless", "no-first-run", *(f"disable-{name}" for name in quiet)]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def visit(browser, path, width):
    """The addresses that a page asks for, and what it logs."""
    size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get("about:blank")
    browser.get_log("performance"), browser.get_log("browser")
    browser.get(path.as_uri())
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = [
        event["params"]["request"]["url"]
        for event in events
        if event["method"] == "Network.requestWillBeSent"
    ]
    return {url for url in urls if not url.startswith("data:")} - {path.as_uri()}, browser.get_log("browser")


@pytest.mark.parametrize("width", [1280, 360])
def test_in_a_browser_the_page_makes_no_request_and_logs_nothing(awkward, browser, width):
    for folder in awkward[1].values():
        assert visit(browser, folder / "report.html", width) == (set(), [])
        widths = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
        assert len(widths) == len(list(folder.glob("figures/*"))) and all(widths)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert browser.execute_script("return document.querySelector('#notices li').innerText") == NAMES[0]


@pytest.mark.parametrize("width", [1280, 360])
def test_the_pages_of_a_model_and_its_calls_keep_names_as_text_and_fit_a_browser(browser, tmp_path, width):
    values, sheet = frames(40, 60, n_classes=4, counts=True)
    sheet["label"] = np.repeat(NAMES, 10)
    values.index = sheet["sample"] = [f"{NAMES[0]}{place}" for place in range(40)]
    values.columns = [f"{NAMES[place % 4]} {place}" for place in range(60)]
    model = og.train(read(values, sheet), method="panel", out=tmp_path / "model.h5")
    og.predict(model, read(values, sheet), out=tmp_path / "calls.tsv")
    for name in ("model.html", "calls.html"):
        assert "<script" not in page(tmp_path, name) and NAMES[0] in unescape(page(tmp_path, name))
        assert visit(browser, tmp_path / name, width) == (set(), [])
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width


def test_every_row_of_figures_fills_a_wide_page(plain, browser, tmp_path):
    plain.save(tmp_path)
    visit(browser, tmp_path / "report.html", 1400)
    edges = "return [...document.querySelectorAll('#auc img, #calibration img, #pca-3-4 img, table')]"
    assert min(browser.execute_script(f"{edges}.map(item => item.getBoundingClientRect().right)")) > 1340


def test_the_browser_check_sees_a_request_and_an_error(browser, tmp_path):
    (tmp_path / "page.html").write_text('<img src="absent.png">')
    requests, log = visit(browser, tmp_path / "page.html", 800)
    assert requests == {(tmp_path / "absent.png").as_uri()} and log


def test_the_curves_and_counts_agree_with_the_tables(plain):
    held_out, table = HeldOut(plain.exhibits.validation), plain.predictions.query("method == 'svm'")
    sensitivity, precision, share = held_out.mean_curves("svm")
    folds = [fold for _, fold in table.groupby(["repeat", "fold"])]
    average = np.mean([average_precision_score(fold["label"] == "tumor", fold["score"]) for fold in folds])
    # The grid has steps of 0.005.
    assert np.trapezoid(sensitivity, GRID) == pytest.approx(mean(plain, "svm", "auc"), abs=0.005)
    assert precision[1:].mean() == pytest.approx(average, abs=0.005)
    assert average < 0.99 and share[0] == 0.5
    assert (held_out.confusion("svm") * 2 == confusion_matrix(table["label"], table["predicted"])).all()


def test_calibration_weights_the_classes_equally_for_equal_priors():
    labels, everyone = np.array([0] * 9 + [1]), np.arange(10)
    guesses = {"auto": [Prediction(np.full((10, 2), 0.5), True)]}
    splits = [Split(1, 1, everyone[:0], everyone)]
    held_out = HeldOut(Validation(Classes(labels, ("a", "b"), 1), everyone, everyone, splits, guesses, [], 0))
    assert held_out.calibration("auto", equal_priors=True).ravel() == pytest.approx([0.5, 0.5, 1])
    assert held_out.calibration("auto", equal_priors=False).ravel() == pytest.approx([0.5, 0.1, 1])


def test_a_mislabelled_sample_and_its_batch_are_named(tmp_path):
    values, sheet = frames(effect=3)
    sheet.loc[0, "label"], sheet["batch"] = "tumor", ["even", "odd"] * 20
    text = " ".join(words(og.evaluate(read(values, sheet), methods="svm", repeats=2), tmp_path).split())
    assert "1 sample that some method" in text and "s000 tumor normal svm 2" in text
    assert "even normal (9), tumor (11) 0.950 0.550 odd normal (10), tumor (10) 1.000 0.500" in text


def test_one_wrong_try_is_not_always(tmp_path):
    values, sheet = frames(effect=3)
    sheet.loc[0, "label"] = "tumor"
    result = og.evaluate(read(values, sheet), methods="svm", repeats=1)
    assert mean(result, "svm") < 1 and "always misclassified" not in words(result, tmp_path)


def test_the_signals_are_those_of_dca_on_the_cohort():
    values, sheet = frames()
    before, after = og.audit(read(values, sheet), repeats=1, permutations=1).signals.series()
    columns = values.columns.get_indexer(before.names)
    rows = np.abs(values.to_numpy()[:, columns[0]] - before.values[:, :1]).argmin(axis=1)
    np.testing.assert_allclose(after, og.dca(values.to_numpy())[np.ix_(rows, columns)], atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"folds": "halves", "repeats": 3}, "3 half-and-half splits, stratified by class"),
        ({"folds": "batch"}, "AUC and its curves are undefined"),
        ({"folds": 2, "normalize": "tmm"}, "scaled by the trimmed mean of M values"),
        ({"folds": 2, "methods": {"svm": GaussianNB()}}, "svm, a classifier chosen by the user"),
        (
            {"folds": 2, "methods": "SNR_kNN"},
            "SNR_kNN, a nearest-neighbour classifier on the top 10 features",
        ),
        ({"test": [0, 1, 2]}, "a separate test cohort of classes normal (3) and tumor (0)"),
    ],
)
def test_every_protocol_is_described_down_to_six_samples(tmp_path, settings, phrase):
    values, sheet = frames(12 if "methods" in settings else 6, 30, counts=True)
    data = read(values, sheet.assign(batch=sheet["sample"]))
    if "test" in settings:
        settings = {"test": read(values + 1, sheet).select(np.array(settings["test"]))}
    text = words(og.evaluate(data, **{"methods": ["svm", "dca-svm"], "repeats": 1, **settings}), tmp_path)
    assert phrase in text and not re.search(r"\bnan\b|\bNone\b", text)


@pytest.mark.slow
def test_the_page_stays_small_with_many_samples_and_classes(tmp_path):
    values, sheet = frames(10_000, 20, n_classes=1)
    sheet["label"] = [f"class {place % 20}" for place in range(10_000)]
    sheet["batch"] = [f"batch {place // 40}" for place in range(10_000)]
    data = read(values, sheet)
    og.evaluate(data, methods=GaussianNB(), folds=2, repeats=1, out=tmp_path)
    og.markers(data, batch="none", top=20, panel_sizes=[], folds=2, repeats=1, out=tmp_path)
    assert "The first 50 of 250" in page(tmp_path, "evaluate-report.html")
    assert "At most 40 samples of a class" in page(tmp_path)
    assert max(path.stat().st_size for path in tmp_path.glob("*.html")) < 2e6


def test_the_callers_style_is_neither_used_nor_changed(plain, tmp_path):
    plain.save(tmp_path / "first")
    with mpl.rc_context({"text.usetex": True, "axes.facecolor": "black", "font.size": 30}):
        before = dict(dict.items(mpl.rcParams))
        pickle.loads(pickle.dumps(plain)).save(tmp_path / "second")
        assert dict(dict.items(mpl.rcParams)) == before
    assert page(tmp_path / "first") == page(tmp_path / "second")
    embedded = base64.b64decode(re.search(r"base64,([^\"]+)", page(tmp_path / "first"))[1]).decode()
    assert page(tmp_path / "first", "figures/evaluate-methods.svg").endswith(embedded.split("\n", 1)[1])


def test_commands_share_a_folder_and_remove_only_their_own_stale_files(plain, awkward, tmp_path):
    results, folders = awkward
    shutil.copytree(folders["evaluate"], tmp_path, dirs_exist_ok=True)
    shutil.copy(tmp_path / "figures/evaluate-roc.svg", tmp_path / "figures/evaluate-roc-final.svg")
    (tmp_path / "figures/evaluate-pca-batches.svg").write_text("mine")
    mine = {"figures/evaluate-roc-final.svg", "figures/evaluate-pca-batches.svg"}

    results["markers"].save(tmp_path, report=False)
    assert not (tmp_path / "report.html").exists()
    assert page(tmp_path, "evaluate-report.html") == page(folders["evaluate"])
    assert listed(folders["evaluate"]) - {"report.html"} <= listed(tmp_path)

    plain.save(tmp_path)
    assert not {"evaluate-report.html", "figures/evaluate-permutations.svg"} & listed(tmp_path)
    plain.save(tmp_path, report=False)
    assert {name for name in listed(tmp_path) if name.endswith((".svg", ".html"))} == mine


def test_another_programs_report_is_kept(plain, tmp_path, caplog):
    (tmp_path / "report.html").write_text("theirs")
    plain.save(tmp_path, report=False)
    assert page(tmp_path) == "theirs"
    plain.save(tmp_path)
    assert page(tmp_path, "report-1.html") == "theirs" and "omicsgpu" in page(tmp_path)
    assert "kept as report-1.html" in caplog.text


def test_a_failed_write_leaves_the_earlier_result_whole(plain, awkward, tmp_path, monkeypatch):
    shutil.copytree(awkward[1]["evaluate"], tmp_path, dirs_exist_ok=True)
    before = {name: page(tmp_path, name) for name in listed(tmp_path)}

    def full_disk(path, data):
        if path.name.endswith("confusion.svg"):
            raise OSError("No space left on device")

    monkeypatch.setattr("pathlib.Path.write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        plain.save(tmp_path)
    assert {name: page(tmp_path, name) for name in listed(tmp_path)} == before


def test_a_file_in_the_place_of_the_figures_is_refused_before_the_work(tmp_path):
    (tmp_path / "figures").touch()
    with pytest.raises(og.InputError, match="figures: it is not a folder"):
        og.evaluate(tmp_path / "never read.tsv", out=tmp_path)


def test_the_command_line_records_the_hashes_of_its_files(tmp_path):
    arguments, out = files(tmp_path / "in", *frames()), tmp_path / "out"
    assert main(["evaluate", *arguments, "--out", str(out), "--method", "svm", "--repeats", "1"]) == 0
    expected = {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in (tmp_path / "in").iterdir()
    }
    recorded = json.loads(page(out, "metrics.json"))["inputs"]
    assert {item["file"]: item["sha256"] for item in recorded} == expected
    assert all(digest in page(out) for digest in expected.values())


def test_a_cohort_is_hashed_by_its_values_and_labels_and_a_large_one_only_for_a_report(tmp_path, monkeypatch):
    def digest(values, sheet, **settings):
        (record,) = og.evaluate(read(values, sheet), methods="svm", repeats=1, **settings).about["inputs"]
        return record["sha256"]

    values, sheet = frames(20, 20)
    first = digest(values, sheet)
    assert first == digest(values[::-1], sheet)
    assert len({first, digest(values + 1e-9, sheet), digest(values, sheet.replace("tumor", "x"))}) == 3
    monkeypatch.setattr(hashes, "_SMALL", 0)
    assert digest(values, sheet) is digest(values, sheet, out=tmp_path, report=False) is None
    assert digest(values, sheet, out=tmp_path) == first


def test_further_layers_and_a_list_of_features_are_hashed_too(tmp_path):
    def digests(other):
        cohort = og.read(values, samples=sheet, scale="log", layer={"other": (other, "log")})
        result = og.evaluate(cohort, methods="panel", repeats=1)
        return {item["role"]: item["sha256"] for item in result.about["inputs"]}

    values, sheet = frames(20, 20)
    first = digests(values + 1)
    second = digests(values + 2)
    assert first["cohort"] == second["cohort"]
    assert first["layer_other"] != second["layer_other"]

    paths = {"layer_other": tmp_path / "other.tsv", "features": tmp_path / "kept.txt"}
    values.to_csv(paths["layer_other"], sep="\t")
    paths["features"].write_text("\n".join(values.columns[:10]))
    options = ["--layer", f"other={paths['layer_other']},log", "--features", str(paths["features"])]
    options += ["--out", str(tmp_path / "out"), "--method", "panel", "--repeats", "1", "--no-report"]
    assert main(["evaluate", *files(tmp_path / "in", values, sheet), *options]) == 0
    records = json.loads(page(tmp_path / "out", "metrics.json"))["inputs"]
    recorded = {item["role"]: item["sha256"] for item in records}
    for role, path in paths.items():
        assert recorded[role] == hashlib.sha256(path.read_bytes()).hexdigest()


def test_without_a_report_its_libraries_are_not_loaded_and_pyplot_never_is(tmp_path):
    script = """
import sys
import omicsgpu as og
from omicsgpu.cli import main
for command in (["evaluate"], ["markers"], ["audit", "--permutations", "1"]):
    assert main([*command, *sys.argv[1:], "--out", "out", "--no-report", "--repeats", "1"]) == 0
result = og.evaluate(sys.argv[1], samples=sys.argv[3], methods="dca-svm", repeats=1)
assert not {"matplotlib", "jinja2", "omicsgpu.report.page"} & set(sys.modules)
result.save("full")
assert "matplotlib" in sys.modules and "matplotlib.pyplot" not in sys.modules
"""
    arguments = files(tmp_path / "in", *frames(20, 60, counts=True))
    subprocess.run([sys.executable, "-c", script, *arguments], cwd=tmp_path, check=True)
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".tsv", ".json"}


def test_the_paragraph_says_that_cross_validated_intervals_of_classes_are_widened():
    result = og.evaluate(cohort(20, 30), methods="svm", repeats=1)
    sentences = Wording(result.about).validation()
    assert "balanced accuracy, MCC, AUC and all differences were widened by a factor of √2" in sentences
