"""The report's plots, as SVG in base 64."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import roc_curve

from histoline.evaluation.report.drawing import FAINT, GREY, INK, MARK, STYLE, svg_of
from histoline.evaluation.report.scored import Scored
from histoline.evaluation.results import Evaluation
from histoline.evaluation.scores import Labels, Probabilities, reliability
from histoline.model.training_record import History


def draw_plots(record: Scored) -> dict[str, str]:
    results, test = record.evaluation, record.scored.split("test")
    labels = np.array([results.classes.index(image.label) for image in test])
    probabilities = np.array([results.probabilities[image.path] for image in test])
    with matplotlib.rc_context(STYLE):
        return {
            "roc": _roc(labels, probabilities, results),
            "reliability": _reliability(labels, probabilities),
        }


def draw_curves(history: History) -> list[str]:
    """Loss, accuracy and learning rate by epoch."""
    with matplotlib.rc_context(STYLE):
        return [
            _curve(history, "Loss", training="loss", validation="validation_loss"),
            _curve(
                history, "Balanced accuracy", training="accuracy", validation="validation_accuracy"
            ),
            _curve(history, "Learning rate", training="learning_rate"),
        ]


def _roc(labels: Labels, scores: Probabilities, results: Evaluation) -> str:
    classes, positive = results.classes, results.positive_class
    axes = _unit_square("False positive rate", "True positive rate")
    lines = {}
    for index, name in enumerate(classes):
        if positive in (None, name) and 0 < np.mean(labels == index) < 1:
            false_rate, true_rate, _ = roc_curve(labels == index, scores[:, index])
            (lines[name],) = axes.plot(false_rate, true_rate, color=INK if positive else None)
    if results.point and lines:
        own = results.overall.per_class[positive or results.point.positive_class]
        (lines["operating point"],) = axes.plot(
            1 - (own.specificity or 0), own.recall or 0, "o", color=MARK, clip_on=False
        )
    # Past ten, the colours repeat.
    if 0 < len(lines) <= 10:
        names = [name[:28] for name in lines]
        axes.legend(list(lines.values()), names, loc="lower right", fontsize=7.5, edgecolor="none")
    return svg_of(axes)


def _reliability(labels: Labels, probabilities: Probabilities) -> str:
    axes = _unit_square("Confidence", "Share correct")
    confidence, accuracy, count = np.array(reliability(labels, probabilities)).T
    axes.plot(confidence, accuracy, color=INK, linewidth=1)
    axes.scatter(confidence, accuracy, s=8 + 160 * count / count.max(), color=INK, clip_on=False)
    return svg_of(axes)


def _curve(history: History, title: str, **fields: str) -> str:
    axes, epochs = _axes("Epoch", title), range(1, len(history.epochs) + 1)
    for (label, field), colour in zip(fields.items(), (GREY, INK), strict=False):
        values = [getattr(epoch, field) for epoch in history.epochs]
        axes.plot(epochs, values, "o-", color=colour, markersize=3, label=label)
    axes.axvline(history.kept, color=FAINT, linestyle=":", linewidth=1)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if "accuracy" in title:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if len(fields) > 1:
        axes.legend(fontsize=7.5, edgecolor="none")
    return svg_of(axes)


def _axes(across: str, up: str) -> Axes:
    return Figure(figsize=(3.6, 3.3), layout="constrained").add_subplot(xlabel=across, ylabel=up)


def _unit_square(across: str, up: str) -> Axes:
    axes = _axes(across, up)
    axes.plot([0, 1], [0, 1], color=FAINT, linestyle=":", linewidth=1)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    return axes
