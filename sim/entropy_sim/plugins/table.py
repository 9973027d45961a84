"""Tables of names: ours, and those that installed packages add as entry points. Listing them imports no plugin."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import NamedTuple, TypeVar

from entropy_sim.errors import InputError

# A kind's group of entry points is `entropy_ctrl.KINDs`.
ROBOT, TASK, DRIVER, TERM = KINDS = "robot", "task", "driver", "term"
NAME = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*")  # it must do as a ROS namespace and as a folder
NAME_RULE = "a name is of lower-case letters and digits, joined by - or _"

Entry = TypeVar("Entry")


class Plugin(NamedTuple):
    kind: str
    name: str
    target: str
    package: str
    build: Callable[[], object] | None = None  # for the robot of a task file, whose name is then its `package`

    def error(self, cause: str) -> InputError:
        return InputError(f"the {self.kind} '{self.name}' of the package '{self.package}': {cause}")

    def failure(self, doing: str, error: BaseException) -> InputError:
        return self.error(f"{doing}: {type(error).__name__}: {' '.join(str(error).split())}")

    def resolve(self) -> object:
        """Import what it names."""
        if not NAME.fullmatch(self.name):
            raise self.error(NAME_RULE)
        if self.build:
            return self.build()
        try:
            return resolve_name(self.target)
        except (Exception, SystemExit) as error:  # importing runs the package's own code
            raise self.failure(f"{self.target} cannot be imported", error) from None

    def load(self, base: type) -> type:
        """Import its class, which must be a complete subclass of `base`."""
        loaded = self.resolve()
        if not (isinstance(loaded, type) and issubclass(loaded, base)):
            raise self.error(f"{self.target} is not a subclass of {base.__name__}")
        if missing := sorted(getattr(loaded, "__abstractmethods__", ())):
            raise self.error(f"{self.target} lacks {', '.join(missing)}")
        return loaded


@cache
def installed() -> tuple[Plugin, ...]:
    from importlib.metadata import entry_points  # slow to import, and most processes never ask

    every = entry_points()
    return tuple(
        Plugin(kind, point.name, point.value, point.dist.name if point.dist else "")
        for kind in KINDS
        for point in sorted(every.select(group=f"entropy_ctrl.{kind}s"), key=lambda point: (point.name, point.value))
    )


class Table(Mapping[str, Entry]):
    """Entries by name. Looking up a plugin's imports it; looking up one of ours does not search for plugins."""

    def __init__(self, own: dict[str, Entry], kinds: tuple[str, ...], entry_of: Callable[[Plugin], Entry]) -> None:
        self.own, self._kinds, self._entry_of = own, kinds, entry_of

    def plugin(self, name: str) -> Plugin | None:
        """Return the plugin of this name, if there is one. A name that is taken twice is refused."""
        found = [plugin for plugin in self._plugins() if plugin.name == name]
        if found and name in self.own:
            raise found[0].error("that is one of entropy-ctrl's own names; rename it, or uninstall the package")
        if len(found) > 1:
            other = f"the {found[1].kind} of the package '{found[1].package}'"
            raise found[0].error(f"{other} has the same name; rename or uninstall one")
        return found[0] if found else None

    def __getitem__(self, name: str) -> Entry:
        if name in self.own:
            return self.own[name]
        if plugin := self.plugin(name):
            return self._entry_of(plugin)
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return name in self.own or any(plugin.name == name for plugin in self._plugins())

    def __iter__(self) -> Iterator[str]:
        return iter(self.own | dict.fromkeys(plugin.name for plugin in self._plugins()))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _plugins(self) -> list[Plugin]:
        from entropy_sim.custom.including import included_robots  # it imports this module

        return [plugin for plugin in (*installed(), *included_robots()) if plugin.kind in self._kinds]
