"""Whether one recipe's lead over another, on validation data, is more than noise.

Seeds draw from the same patients again, so the spread over seeds alone understates the noise. The
variance among patients is added, by Bell and McCaffrey's cluster-robust estimate.
"""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import t

from histoline.evaluation.report.predictions import VALIDATION_FILE

# Two recipes' run folders, for each seed that both have.
type Pairs = Sequence[tuple[Path, Path]]


def margin(columns: Sequence[tuple[float, Pairs]]) -> float | None:
    """Half the 95% interval of the difference in the weighted average, where it can be had.

    Columns may share their patients, so their errors are added as if they moved together.
    """
    halves = [_half_width(pairs) if pairs else None for _, pairs in columns]
    if None in halves:
        return None
    return float(np.average(np.array(halves), weights=[weight for weight, _ in columns]))


def _half_width(pairs: Pairs) -> float | None:
    try:
        seeds = [_leads(*pair) for pair in pairs]
    except (OSError, ValueError):  # A table of predictions is missing or damaged.
        return None
    freedom = [min(s["patient"].nunique() - 1, len(s) - s["label"].nunique()) for s in seeds]
    if min(freedom) < 1:
        return None
    by_patient = pd.concat(seeds).groupby("patient")["residual"].sum() / len(seeds)
    variance = np.sum(by_patient**2) + np.mean([_unseen_variance(each) for each in seeds])
    if len(seeds) > 1:
        variance += np.var([each["lead"].sum() for each in seeds], ddof=1) / len(seeds)
    return float(t.ppf(0.975, np.mean(freedom)) * np.sqrt(variance))


def _leads(one: Path, other: Path) -> pd.DataFrame:
    """For each patient and class: its part of the lead in balanced accuracy, and the residual."""
    table = read_validation(one)
    if not table["patient"].equals(read_validation(other)["patient"]):
        raise ValueError("the two were not scored on the same images")
    gains = table.assign(gain=table["is_right"] - read_validation(other)["is_right"])
    parts = gains.groupby(["patient", "label"])["gain"].agg(["sum", "size"]).reset_index()
    of_class = parts.groupby("label")
    images = of_class["size"].transform("sum")
    share, lead = parts["size"] / images, parts["sum"] / images / of_class.ngroups
    residual = (lead - share * lead.groupby(parts["label"]).transform("sum")) / np.sqrt(1 - share)
    return parts.assign(lead=lead, residual=residual.where(share < 1))


def _unseen_variance(parts: pd.DataFrame) -> float:
    """A class of one patient shows no variance. It is taken to have the other classes'."""
    known = parts.dropna()
    of_one = known["residual"] ** 2 * known.groupby("label")["size"].transform("size") ** 2
    return float(of_one.mean() * (len(parts) - len(known)))


@functools.lru_cache(maxsize=128)
def read_validation(folder: Path) -> pd.DataFrame:
    columns = ["path", "group", "label", "predicted"]
    table = pd.read_csv(folder / VALIDATION_FILE, usecols=columns, dtype=str, na_filter=False)
    if table.empty or (table["predicted"] == "").any():
        raise ValueError("cut short")
    patient = table["group"].where(table["group"] != "", "/" + table["path"])
    is_right = (table["label"] == table["predicted"]).astype(float)
    return table[["label"]].assign(patient=patient, is_right=is_right)
