"""What a column is used for, and why."""

from typing import Literal, NamedTuple

Role = Literal["feature", "id", "keep", "label", "weight", "unused"]


class Use(NamedTuple):
    role: Role
    reason: str

    @property
    def is_given(self) -> bool:
        """Whether the config decided it."""
        return "under input." in self.reason
