"""Why an episode gives no windows."""

UNREADABLE = "unreadable"


class Rejected(ValueError):
    """`reason` is the rule's name, as a validation table has it, and `detail` says what was found.

    It is `curable` if a setting or a permission is at fault, not the episode: then a build must not just skip it.
    """

    def __init__(self, reason: str, detail: str, curable: bool = False) -> None:
        super().__init__(reason, detail, curable)
        self.reason, self.detail, self.curable = reason, detail, curable

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"
