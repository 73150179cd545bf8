from typing import Any, TypeAlias

Entry: TypeAlias = Any
p_record: TypeAlias = Any
p_entry: TypeAlias = Any
FREE: int
EARLY: int
CLAIMED: int
PENDING: int
HELD: int
LEARNED: int
LABELLED: int
UNLABELLED: int
