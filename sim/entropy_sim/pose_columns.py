"""The names that other tools give the columns of a pose: TUM's, EuRoC's, and the fields of ROS messages."""

import re
from collections.abc import Sequence

QUATERNION = ("qw", "qx", "qy", "qz")
_PATTERNS = {
    "": re.compile(r"(?:t|p|pos|p_rs_r|(?:.*[./])?(?:position|translation))[._/]?([xyz])"),
    "q": re.compile(r"(?:q|quat|q_rs|(?:.*[./])?(?:orientation|rotation))[._/]?([wxyz])"),
}


def pose_names(names: Sequence[str]) -> tuple[str, ...]:
    """These names, with x, y, z and `QUATERNION` in place of their synonyms, unless a column has that name already."""

    def renamed(name: str) -> str:
        for prefix, pattern in _PATTERNS.items():
            if (match := pattern.fullmatch(name)) and prefix + match[1] not in names:
                return prefix + match[1]
        return name

    return tuple(map(renamed, names))
