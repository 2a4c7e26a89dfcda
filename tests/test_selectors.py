"""The selectors, the low-count filter and the weighted panels, on batches of folds."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from omicsgpu.data.design import design_of
from omicsgpu.data.outcome import HELD_OUT
from omicsgpu.device.arrays import CPU, Device, device_of, to_host
from omicsgpu.engine.source import Chunk, Source, depth_shift
from omicsgpu.engine.stream import Engine
from omicsgpu.methods.select import base, gra, weighted_panels
from omicsgpu.methods.select.base import NO_FEATURE
from omicsgpu.methods.select.dca_t import DenoisedT
from omicsgpu.methods.select.gra import GRA, ranked_in_turn
from omicsgpu.methods.select.information_gain import InformationGain, information_gain
from omicsgpu.methods.select.leaders import EXCLUDED, Race
from omicsgpu.methods.select.low_counts import Candidates, candidates
from omicsgpu.methods.select.neighbours import ReliefF, Simba
from omicsgpu.methods.select.scoring import NFS, SNR
from omicsgpu.primitives.moments import Subsets, moments
from omicsgpu.study.folds import Folds
from omicsgpu.study.study import Study
from omicsgpu.study.transform import Transform
from omicsgpu.transforms.offsets import Offsets
from tests import cohorts
from tests.gpu.criteria_checks import by_definition

SCORING = [SNR, InformationGain, ReliefF, Simba, NFS]
SELECTORS = [GRA, DenoisedT, *SCORING]


def holding_out(labels, n_problems):
    """Each problem holds out a random fifth of each class."""
    rng, rows = np.random.default_rng(n_problems), np.tile(labels, (n_problems, 1))
    for row in rows:
        for label in np.unique(labels[labels >= 0]):
            own = np.flatnonzero(labels == label)
            row[rng.choice(own, len(own) // 5, replace=False)] = HELD_OUT
    return rows


def folds_of(cohort, n_problems=0, *, device="cpu", fitted=False):
    """Without `n_problems`, the whole cohort. With `fitted`, each problem has offsets of its own."""
    design = design_of(cohort)
    source = Source.of(design.cohort)
    labels = holding_out(design.labels, n_problems) if n_problems else design.labels[None]
    transform = Transform()
    if source.library_size is not None:
        jitter = np.random.default_rng(0).normal(0, 0.2, labels.shape) if fitted else 0
        transform = Offsets(depth_shift(source.library_size)[None] + jitter)
    return Folds(Study(source, Engine(Device(device))), transform, labels, design.groups, labels.max() + 1)


def training(folds, problem):
    """Samples × features, and their labels."""
    values = folds.samples(problem).values(np.arange(folds.study.source.n_features))
    return values[folds.train[problem]], folds.labels[problem, folds.train[problem]]


def statistics(selector, folds):
    source = folds.study.source
    chunk = Chunk(slice(0, source.n_features), folds.device.put(source.values[:]), source.scale)
    return to_host(selector.statistic(folds)(chunk)).reshape(len(folds), -1, source.n_features)


def filter_by_expr(counts, labels):
    sizes, k = counts.sum(axis=1, keepdims=True), np.bincount(labels).min()
    k = k if k <= 10 else 10 + 0.7 * (k - 10)
    return ((counts * np.median(sizes) >= 10 * sizes).sum(axis=0) >= k - 1e-9) & (counts.sum(axis=0) >= 15)


def by_turns(lists, top):
    panel = []
    while len(panel) < min(top, len(lists[0])):
        panel.append(next(feature for feature in lists[len(panel) % len(lists)] if feature not in panel))
    return panel


@given(n_samples=st.integers(4, 70), n_problems=st.integers(1, 11), seed=st.integers(0, 99))
def test_each_problems_filter_is_filter_by_expr(n_samples, n_problems, seed):
    cohort = cohorts.cohort(n_samples, 100, counts=True, seed=seed)
    folds, counts = folds_of(cohort, n_problems), cohort.to_frame().to_numpy()
    allowed = candidates(folds, "expressed")
    for problem, train in enumerate(folds.train):
        expected = np.flatnonzero(filter_by_expr(counts[train], folds.labels[problem, train]))
        assert_array_equal(allowed.of_fold(problem, cohort.n_features), expected)


def test_only_a_starved_problem_ranks_everything(device):
    counts = np.array([[50, 50, 1, 2, 1, 2], [1, 2, 3, 1, 2, 3]])
    labels = np.array([[0, 1, 0, 1, HELD_OUT, HELD_OUT], [HELD_OUT, HELD_OUT, 0, 1, 0, 1]])
    study = Study(Source(counts, "counts", np.full(6, 100.0)), Engine(Device(device)))
    allowed = candidates(Folds(study, Transform(), labels, np.arange(6), 2), "expressed")
    assert [allowed.of_fold(problem, 2).tolist() for problem in (0, 1)] == [[0], [0, 1]]
    assert allowed.starved and "rank all features" in study.notices[0]


def test_ranks_are_filtered_on_their_counts():
    folds = folds_of(cohorts.cohort(counts=True), 2)
    ranks = Source(stats.rankdata(folds.study.source.values[:], axis=0))
    study = Study(ranks, Engine(), unranked=folds.study)
    panels = GRA().select(Folds(study, Transform(), folds.labels, folds.groups, 2), 300)
    expected = candidates(folds, "expressed").of_fold(1, 300)
    assert 0 < len(expected) < 300
    assert_array_equal(np.sort(panels[1][panels[1] != NO_FEATURE]), expected)


@given(data=st.data(), length=st.integers(1, 5), step=st.integers(1, 12))
def test_a_race_in_pieces_equals_one_sort(device, data, length, step):
    levels = st.sampled_from([EXCLUDED, -1.0, 0.0, 0.5, 2.0, np.inf])
    scores = data.draw(arrays(np.float64, (3, 30), elements=levels, fill=st.nothing()))
    ids = np.random.default_rng(step).permutation(30)
    race, put = Race(3, length), Device(device).put
    leaders = race.entrants(0, put(scores[:, :step]))
    for start in range(step, 30, step):
        leaders = race.merge(leaders, race.entrants(start, put(scores[:, start : start + step])))
    lists = race.top_lists(leaders, np.arange(30), Source(scores.T, feature_ids=ids))
    for actual, own in zip(lists, scores, strict=True):
        expected = [feature for feature in np.lexsort((ids, -own)) if own[feature] > EXCLUDED][:length]
        assert actual.tolist() == expected + [NO_FEATURE] * (len(actual) - len(expected))


@given(grades=arrays(np.float64, (12, 3), elements=st.sampled_from([0.4, 0.5, 0.9]), fill=st.nothing()))
def test_contrasts_take_turns(grades):
    ids = np.arange(12)[::-1]
    lists = [sorted(range(12), key=lambda row, own=own: (-own[row], ids[row])) for own in grades.T]
    rows, contrasts = ranked_in_turn(grades, ids)
    assert rows.tolist() == by_turns(lists, 12)
    assert contrasts.tolist() == [0, 1, 2] * 4


def literal_grades(values, labels, n_classes):
    """Contrasts × features, from exact fractions and SciPy's ranks."""
    grades = []
    for label in base.contrast_classes(n_classes):
        five = np.abs([by_definition(own[labels == label], own[labels != label]) for own in values.T])
        grades.append((0.5 / (1.5 - (five - five.min(axis=0)) / np.ptp(five, axis=0))).mean(axis=1))
    return np.array(grades)


@pytest.mark.parametrize(("n_classes", "fitted"), [(2, True), (3, False)])
def test_gra_follows_its_definition(device, n_classes, fitted):
    cohort = cohorts.cohort(21, 40, effect=0.5, n_classes=n_classes, counts=True)
    folds, counts = folds_of(cohort, 2, device=device, fitted=fitted), cohort.to_frame().to_numpy()
    for problem, panel in enumerate(GRA().select(folds, 9)):
        values, labels = training(folds, problem)
        kept = np.flatnonzero(filter_by_expr(counts[folds.train[problem]], labels))
        expected = literal_grades(values[:, kept], labels, n_classes)
        assert panel.tolist() == by_turns(kept[np.argsort(-expected, axis=1)], 9)
        features, scores, auc, grades = GRA().scores(folds.take([problem]))
        assert_array_equal(features, kept)
        assert_allclose(grades, expected.T, rtol=1e-9)
        last = labels == n_classes - 1
        wins = stats.mannwhitneyu(values[last][:, kept], values[~last][:, kept]).statistic
        assert_allclose(auc[:, -1], wins / last.sum() / (~last).sum(), atol=1e-12)
        assert_allclose(scores[-1], abs(auc - 0.5), atol=1e-12)


@pytest.mark.parametrize(("fitted", "n_classes", "effect"), [(0, 2, 1), (0, 3, 0), (1, 2, 0), (0, 4, 1)])
@pytest.mark.parametrize("kept_bytes", [0, 300_000])
def test_the_streamed_top_equals_a_ranking_in_memory(monkeypatch, kept_bytes, fitted, n_classes, effect):
    cohorts.small_chunks(monkeypatch, 200)
    monkeypatch.setattr(gra, "_KEPT_BYTES", {"cpu": kept_bytes})
    monkeypatch.setattr(gra, "_FEWEST_KEPT", 1)
    monkeypatch.setattr(gra, "_FIRST_LOOK", 0)
    monkeypatch.setattr(gra, "_MOST_OUTLINED", 9)
    values, sheet = cohorts.frames(48, 1500, effect=effect, n_classes=n_classes, counts=True)
    values["a twin"] = values["g0001"]
    folds = folds_of(cohorts.read(values, sheet), 10, fitted=fitted)
    for problem, streamed in enumerate(GRA().select(folds, 15)):
        features, _, _, grades = GRA().scores(folds.take([problem]))
        rows, _ = ranked_in_turn(grades, folds.study.source.id_order(features))
        assert_array_equal(streamed, features[rows[:15]])


def test_a_gpu_with_no_room_for_the_scores_gives_the_same_panels(cuda, monkeypatch):
    cohort = cohorts.cohort(20, 60, effect=0, counts=True)
    expected = GRA().select(folds_of(cohort, 3), 4)
    cohorts.small_chunks(monkeypatch, 25)
    monkeypatch.setattr(gra, "_KEPT_BYTES", {"cuda": 0})
    monkeypatch.setattr(gra, "_FIRST_LOOK", 0)
    assert_array_equal(GRA().select(folds_of(cohort, 3, device="cuda"), 4), expected)


@given(data=st.data(), n_features=st.integers(1, 70), n_samples=st.integers(1, 25))
def test_moments_are_those_of_each_subset(device, data, n_features, n_samples):
    members = data.draw(arrays(bool, (6, n_samples), fill=st.nothing()))
    members[np.arange(6), np.arange(6) % n_samples] = True
    families = data.draw(arrays(np.int64, 6, elements=st.sampled_from([2, 3, 7])))
    values = np.random.default_rng(0).normal(5, 1, (n_samples, n_features)).T
    centred = values - values.mean(axis=1, keepdims=True)
    expected = [[(centred[:, own] ** power).mean(axis=1) for own in members] for power in (1, 2)]
    actual = moments(Device(device).put(values), Subsets(members, families))
    assert_allclose(to_host(actual), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("n_rows", [1, 4])
def test_offsets_give_the_sums_of_their_values(device, n_rows):
    rng, put = np.random.default_rng(0), Device(device).put
    logs, weights, offsets = rng.normal(size=(7, 9)), rng.random((4, 2, 9)), rng.normal(size=(n_rows, 9))
    values = (logs - offsets[:, None]).transpose(0, 2, 1)
    for sums, power in [(Offsets(offsets).sums, 1), (Offsets(offsets).square_sums, 2)]:
        assert_allclose(to_host(sums(put(logs), put(weights))), weights @ values**power, rtol=0, atol=1e-13)


def literal_weights(values, labels, floor, allowed, n_classes, length):
    classes = [values[labels == label] for label in range(n_classes)]
    means = np.array([own.mean(axis=0) for own in classes])
    variance = np.mean([own.var(axis=0) for own in classes], axis=0)
    weights = np.zeros(values.shape[1])
    for distances in abs(means - means.mean(axis=0))[base.contrast_classes(n_classes)]:
        t = (1 + distances / np.sqrt(variance + floor)).astype(np.float32)
        ranks = stats.rankdata(-t[allowed].astype(float), "max")
        weights[allowed] += np.maximum(1 / (ranks + 4) - 1 / (length + 4), 0)
    return weights


@pytest.mark.parametrize(
    ("n_classes", "fitted", "length"), [(2, 0, 25), (2, 1, 300), (3, 1, 25), (3, 0, 300)]
)
def test_a_panel_weights_features_by_the_rank_of_their_moderated_t(
    monkeypatch, device, n_classes, fitted, length
):
    cohorts.small_chunks(monkeypatch, 40)
    monkeypatch.setattr(weighted_panels, "_SHORTEST_LIST", length)
    values, sheet = cohorts.frames(30, 200, n_classes=n_classes, counts=True)
    values["constant"] = 500
    values = values.join(values.iloc[:, :60:2].add_prefix("twin of "))
    cohort = cohorts.read(values, sheet)
    folds, counts = folds_of(cohort, 3, device=device, fitted=fitted), cohort.to_frame().to_numpy()
    parents = np.r_[0:3, np.arange(3).repeat(2)]
    sets = folds.within(parents, np.vstack([folds.labels, *(holding_out(row, 2) for row in folds.labels)]))
    floors = np.linspace(0.01, 2, len(sets))
    results = weighted_panels.weighted_panels(sets, parents, floors, candidates(folds, "expressed"), listed=0)
    assert {device_of(result).name for result in results} == {device}
    for number, (features, weights) in enumerate(zip(*map(to_host, results), strict=True)):
        own = folds.train[parents[number]]
        allowed = filter_by_expr(counts[own], folds.labels[parents[number], own]) & counts[own].std(0).astype(
            bool
        )
        expected = literal_weights(*training(sets, number), floors[number], allowed, n_classes, length)
        size = np.count_nonzero(expected)
        assert_array_equal(np.sort(features[:size]), np.flatnonzero(expected))
        assert_allclose(weights[:size], expected[features[:size]], rtol=1e-12)
        assert (features[size:] == NO_FEATURE).all() and not weights[size:].any()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_panels_may_be_empty(device, n_classes):
    labels = np.arange(6)[None] % n_classes
    study = Study(Source(np.ones((2000, 6))), Engine(Device(device)))
    sets = Folds(study, Transform(), labels, np.arange(6), n_classes)
    none_vary = Candidates(None, sets.device.put(np.zeros((1, 2000), np.uint8)))
    for allowed in (none_vary, Candidates()):
        features, weights = weighted_panels.weighted_panels(sets, np.array([0]), np.array([0.1]), allowed)
        assert features.shape == weights.shape == (1, 0)


def test_scores_match_the_reference(shared):
    folds = folds_of(cohorts.real(shared, "cervical"))
    expected = cohorts.reference(shared, "criteria_by_formula")["snr"]
    assert_allclose(statistics(SNR(), folds)[0, 0], expected, rtol=0, atol=1e-12)
    # fast-select sums in float32.
    expected = cohorts.reference(shared, "relieff")["skrebate"]
    assert_allclose(ReliefF().weights(*training(folds, 0)), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("fitted", [False, True])
def test_streamed_moments_equal_each_problems_own(monkeypatch, device, fitted):
    cohorts.small_chunks(monkeypatch, 23)
    folds = folds_of(cohorts.cohort(40, 100, n_classes=3, counts=True), 3, device=device, fitted=fitted)
    means, ratios = statistics(NFS(), folds), statistics(SNR(), folds)
    highest, best = NFS("none").select(folds, 4), SNR("none").select(folds, 7)
    for problem in range(3):
        values, labels = training(folds, problem)
        assert_allclose(means[problem, 0], values.mean(axis=0), rtol=1e-12)
        assert_array_equal(highest[problem], np.argsort(-values.mean(axis=0))[:10])
        for label, actual in enumerate(ratios[problem]):
            a, b = values[labels == label], values[labels != label]
            expected = abs(a.mean(axis=0) - b.mean(axis=0)) / (a.std(axis=0, ddof=1) + b.std(axis=0, ddof=1))
            assert_allclose(actual, expected, rtol=0, atol=1e-11)
        assert best[problem].tolist() == by_turns(np.argsort(-ratios[problem], axis=1), 7)


def test_snr_without_spread_is_nothing_or_everything(device):
    values = np.array([[0.1, 0.1, 0.1, 0.1, 7], [0.1, 0.1, 0.3, 0.3, 7], [1, 3, 5, 7, 0]])
    study = Study(Source(values), Engine(Device(device)))
    folds = Folds(study, Transform(), np.array([[0, 0, 1, 1, HELD_OUT]]), np.arange(5), 2)
    assert_allclose(statistics(SNR(), folds)[0, 0], [0, np.inf, 2**0.5])
    assert SNR().select(folds, 3).tolist() == [[1, 2, 0]]


def literal_gain(values, labels):
    def bits(part):
        return stats.entropy(np.bincount(part), base=2)

    def leaves(x, y):
        cuts = [(y[x < cut], y[x >= cut], cut) for cut in np.unique(x)[1:]]
        if not cuts:
            return [y]
        a, b, cut = min(cuts, key=lambda c: round(len(c[0]) * bits(c[0]) + len(c[1]) * bits(c[1]), 9))
        gain, (k, ka, kb) = (
            bits(y) - (len(a) * bits(a) + len(b) * bits(b)) / len(y),
            map(len, map(set, (y, a, b))),
        )
        if gain <= (
            np.log2(len(y) - 1) + np.log2(3**k - 2) - k * bits(y) + ka * bits(a) + kb * bits(b)
        ) / len(y):
            return [y]
        return leaves(x[x < cut], a) + leaves(x[x >= cut], b)

    return bits(labels) - sum(len(leaf) * bits(leaf) for leaf in leaves(values, labels)) / len(labels)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_information_gain_follows_its_definition(n_classes):
    rng, labels = np.random.default_rng(0), np.arange(48) % n_classes
    # Two bumps per class need several cuts, and rounding makes ties.
    bumps = labels + n_classes * rng.integers(2, size=(24, 48)) * (np.arange(24)[:, None] % 2)
    values = (2 * (bumps + np.linspace(0, 1.5, 24)[:, None] * rng.standard_normal((24, 48)))).round()
    expected = np.array([literal_gain(row, labels) for row in values])
    assert expected.max() == pytest.approx(np.log2(n_classes)) and (expected < 1e-12).any()
    assert_allclose(information_gain(values, labels), expected, rtol=0, atol=1e-12)


def test_simba_follows_its_definition():
    rng, labels = np.random.default_rng(1), np.arange(30) % 3
    values = rng.standard_normal((30, 20)) + 3 * (labels[:, None] == np.arange(20))
    values[3] = values[0]
    w = np.ones(20)
    for i in np.random.default_rng(5).permutation(30):
        distance = np.sqrt((w**2 * (values - values[i]) ** 2).sum(axis=1))
        h = min((j for j in range(30) if labels[j] == labels[i] and j != i), key=distance.__getitem__)
        m = min((j for j in range(30) if labels[j] != labels[i]), key=distance.__getitem__)
        if distance[h] and distance[m]:
            w += (
                w
                * ((values[i] - values[m]) ** 2 / distance[m] - (values[i] - values[h]) ** 2 / distance[h])
                / 2
            )
    assert_allclose(Simba(seed=5).weights(values, labels), w**2 / max(w**2), rtol=1e-10)
    assert set(np.argsort(-(w**2))[:3]) == {0, 1, 2}


@pytest.mark.parametrize("selector", SCORING)
def test_selectors_honour_the_low_count_filter(selector):
    values, sheet = cohorts.frames(40, 200, counts=True)
    values["flat"], values["rare"] = 1, 3 * (sheet["label"] == "tumor").to_numpy()
    folds, n_features = folds_of(cohorts.read(values, sheet), 3), values.shape[1]
    allowed, panels = candidates(folds, "expressed"), selector().select(folds, n_features)
    assert (panels == NO_FEATURE).any() and n_features - 1 not in panels
    for problem, panel in enumerate(panels):
        expected = allowed.of_fold(problem, n_features)
        assert_array_equal(np.sort(panel[: len(expected)]), expected)
        assert (panel[len(expected) :] == NO_FEATURE).all()
    [unfiltered] = selector("none").select(folds.take([0]), n_features)
    assert n_features - 1 in unfiltered and n_features - 2 not in unfiltered


@pytest.mark.parametrize("selector", [GRA, *SCORING])
def test_ties_break_on_feature_id(selector):
    values, sheet = cohorts.frames(40, 12, effect=0)
    for name in "dbca":
        values[name] = values["g0000"] + 20 + 9 * (sheet["label"] == "tumor").to_numpy()
    folds = folds_of(cohorts.read(values, sheet))
    assert list(folds.study.source.feature_ids[selector().select(folds, 3)[0]]) == ["a", "b", "c"]


@pytest.mark.parametrize("selector", SELECTORS)
def test_a_panel_depends_on_no_other_problem_piece_or_held_out_sample(monkeypatch, selector):
    folds = folds_of(cohorts.cohort(30, 80, effect=0.3, n_classes=3, counts=True), 3, fitted=True)
    together = selector().select(folds, 8)
    assert hash(selector()) == hash(pickle.loads(pickle.dumps(selector())))
    cohorts.small_chunks(monkeypatch, 31)
    monkeypatch.setattr(base, "_PIECE_BYTES", {"cpu": 64 * 30 * 7})
    for problem, expected in enumerate(together):
        source, train = folds.study.source, folds.train[problem]
        counts = np.where(train, source.values[:], np.random.default_rng(0).integers(0, 5000, (80, 30)))
        other = replace(source, values=counts, library_size=counts.sum(axis=0).astype(float))
        alone = replace(folds.take([problem]), study=Study(other, Engine()))
        assert_array_equal(selector().select(alone, 8)[0], expected)


@pytest.mark.parametrize("selector", [InformationGain, Simba, DenoisedT])
def test_cuda_gives_the_cpus_panels(cuda, selector):
    cohort = cohorts.cohort(24, 30, effect=0.5, counts=True)
    on_gpu, on_cpu = (selector().select(folds_of(cohort, 2, device=name), 5) for name in ("cuda", "cpu"))
    assert_array_equal(on_gpu, on_cpu, strict=True)


class Travelling(Engine):
    """Sends each summary and its result through a pickle, as a cluster does."""

    def summarise(self, source, summaries, description=""):
        return pickle.loads(pickle.dumps(super().summarise(source, pickle.loads(pickle.dumps(summaries)))))


@pytest.mark.parametrize("selector", [GRA, SNR, NFS, InformationGain, DenoisedT])
def test_summaries_can_travel(monkeypatch, selector):
    monkeypatch.setattr(gra, "_KEPT_BYTES", {"cpu": 0})
    monkeypatch.setattr(gra, "_FIRST_LOOK", 0)
    folds = folds_of(cohorts.cohort(24, 60, effect=0, counts=True), 2)
    apart = replace(folds, study=Study(folds.study.source, Travelling(CPU)))
    assert_array_equal(selector().select(apart, 5), selector().select(folds, 5))
