"""What to tell the user when the classes are not the served model's."""

FOR_ANOTHER_KIND = (
    "To serve the new one beside it, pass --set serving.name=NEW_NAME. To replace it, once its "
    "clients are ready, pass --set gate.accept_new_classes=true."
)
FOR_NEW_CLASSES = f"{FOR_ANOTHER_KIND} If a class was only renamed, use data.label_map."


def class_change(version: str, served: list[str], now: list[str]) -> str | None:
    if served == now:
        return None
    return (
        f"The classes ({', '.join(now)}) are not those of served version {version} "
        f"({', '.join(served)}), so the two models cannot be compared. {FOR_NEW_CLASSES}"
    )
