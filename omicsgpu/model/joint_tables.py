"""The tables of `explain` for a model of several parts, from those of each part alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from omicsgpu.methods.clinical import ClinicalModel
from omicsgpu.methods.stacking import Joining
from omicsgpu.model.explanation import BASELINE, OTHERS


def clinical_weights(model: ClinicalModel, contrasts: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """As `Explainer.weights_table`, with a row for each term and score."""
    importance = model.sizes / (model.sizes.sum() or 1)
    rows = [
        (name, scored, weights @ contrast, share)
        for name, weights, share in zip(model.coding.names, model.weights, importance, strict=True)
        for scored, contrast in contrasts.items()
    ]
    return pd.DataFrame(rows, columns=["feature", "class", "weight", "importance"])


def clinical_contributions(
    model: ClinicalModel, contrasts: Mapping[str, np.ndarray], values: np.ndarray, sample_ids: np.ndarray
) -> pd.DataFrame:
    """As `Explainer.contributions_table`. A column of categories has one row, under the sample's own category."""
    effects = model.effects(values)
    names = np.array(model.coding.names, object)
    parts: list[tuple[Any, np.ndarray]] = [(BASELINE, model.intercepts[:, None])]
    for column in model.coding.column_names:
        terms = model.coding.columns == column
        own = names[terms][np.nan_to_num(values[terms]).argmax(axis=0)]
        parts.append((np.where(np.isnan(values[terms][0]), column, own), effects[terms].sum(axis=0)))
    tables = [
        pd.DataFrame({"sample": sample_ids, "feature": features, "class": scored}).assign(
            contribution=np.broadcast_to(contrast @ effect, len(sample_ids))
        )
        for features, effect in parts
        for scored, contrast in contrasts.items()
    ]
    return pd.concat(tables, ignore_index=True)


def _together(tables: Mapping[str, pd.DataFrame], scaled: Mapping[str, Mapping[str, float]]) -> pd.DataFrame:
    """With a column `layer`, and with each column of `scaled` multiplied by its factor for the part."""
    parts = [
        table.assign(layer=name, **{column: table[column] * by[name] for column, by in scaled.items()})
        for name, table in tables.items()
    ]
    together = pd.concat(parts, ignore_index=True)
    # Only some parts may know their features' genes.
    return together.fillna({name: "" for name in ("gene", "symbol") if name in together})


def joint_weights(tables: Mapping[str, pd.DataFrame], joining: Joining) -> pd.DataFrame:
    if len(tables) == 1:
        return next(iter(tables.values()))
    shares = dict(zip(joining.parts, joining.shares, strict=True))
    table = _together(tables, {"weight": joining.by_part, "importance": shares})
    return table.iloc[np.argsort(-table["importance"].to_numpy().round(14), kind="stable")].reset_index(
        drop=True
    )


def joint_contributions(tables: Mapping[str, pd.DataFrame], joining: Joining, top: int) -> pd.DataFrame:
    """For each sample and score, the `top` largest terms of any part, then all the others, then the baseline."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    table = _together(tables, {"contribution": joining.by_part})
    table["score"] = table.groupby(["sample", "class"], sort=False).ngroup()
    is_baseline = table["feature"] == BASELINE
    terms = table[~is_baseline & (table["feature"] != OTHERS)]
    terms = terms.iloc[np.argsort(-terms["contribution"].abs().to_numpy(), kind="stable")]
    shown = terms.groupby("score").head(top)

    def total(rows: pd.DataFrame, name: str, offset: float = 0.0) -> pd.DataFrame:
        sums = rows.groupby(["score", "sample", "class"], as_index=False)["contribution"].sum()
        return sums.assign(feature=name, contribution=sums["contribution"] + offset)

    others = total(table[~is_baseline].drop(shown.index), OTHERS)
    baselines = total(table[is_baseline], BASELINE, joining.offset)
    rows = pd.concat([shown, others, baselines]).sort_values("score", kind="stable", ignore_index=True)
    return rows.drop(columns="score").fillna("")
