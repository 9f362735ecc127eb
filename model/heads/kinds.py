"""The heads that `model.head` can name, a record each. Light enough for the command line."""

from dataclasses import dataclass

from histoline.common.errors import InputError


@dataclass(frozen=True)
class HeadKind:
    name: str
    is_neural: bool = False  # It trains in epochs, and members can be trained through it.
    is_random: bool = False  # Its fit follows training.seed.
    most_values: int = 10**9  # Rows times features, held at once.
    most_rows: int = 2**63
    streams: bool = False  # It needs no row held, where rows outnumber the features.

    def check_size(self, rows: int, width: int) -> None:
        most_rows = min(self.most_rows, self.most_values // width)
        if rows > most_rows and not (self.streams and width**2 <= self.most_values):
            raise InputError(
                f"model.head={self.name} takes at most {most_rows:,} training images with "
                f"{width:,} features, and this run has about {rows:,}, with any static copies. Use "
                "fewer members or copies, or model.stages=last. The linear head takes the most."
            )


_RECORDS = (
    HeadKind("linear", most_values=15 * 10**8, streams=True),
    *(HeadKind(n, is_neural=True, is_random=True) for n in ("softmax", "coarse", "fine_grained")),
    HeadKind("logistic"),
    # The support vectors are exported as float64: 1.2 GB at this limit.
    *(
        HeadKind(f"svc{kernel}", most_values=15 * 10**7, most_rows=15_000)
        for kernel in ("", "_linear", "_rbf", "_polynomial")
    ),
    HeadKind("random_forest", is_random=True),
    HeadKind("lightgbm", is_random=True),
)
HEADS = {record.name: record for record in _RECORDS}
NEURAL_HEADS = tuple(record.name for record in _RECORDS if record.is_neural)
