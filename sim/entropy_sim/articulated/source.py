"""The XML of a URDF or an MJCF: the checks that need its lines, and compiling it with MuJoCo."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from entropy_sim.articulated.mjcf import require_mujoco
from entropy_sim.errors import InputError
from entropy_sim.geometry import find_resource
from entropy_sim.yaml_file import unknown

if TYPE_CHECKING:
    from mujoco import MjModel

MAX_BYTES, MAX_FILES = 2**23, 100
NO_MASS = 1e-10  # kg, which MuJoCo gives a body that has none, so that it compiles
_JOINT_TYPES = ("revolute", "continuous", "prismatic", "fixed", "floating")
_NUMBERS = {"xyz", "rpy", "value", "size", "radius", "length", "scale", "lower", "upper", "effort", "damping"}
_NUMBERS |= {"friction", "ixx", "ixy", "ixz", "iyy", "iyz", "izz"}
_READ = ("link/inertial", "link/collision", "joint/origin", "joint/axis", "joint/limit", "joint/dynamics")
_XACRO = "is xacro, and not yet a URDF; expand it first, with `xacro {0} > {1}.urdf`"


class Source:
    """A model file, with those that it includes. Reading it refuses what MuJoCo would misread or report badly."""

    def __init__(self, path: Path) -> None:
        self.path, self._places = path, dict[Element, str]()
        self._root = self._parse(path)
        if self._root.tag not in ("robot", "mujoco"):
            raise self._error(self._root, f"is neither a URDF nor an MJCF: it begins with <{self._root.tag}>")
        self.is_urdf = self._root.tag == "robot"
        self._compiled: list[Element | None] = []  # the element on each line of the URDF that MuJoCo gets
        if self.is_urdf:
            self._check_numbers()
            self._check_joints()
            self._check_tree()
            self._find_meshes()
        else:
            self._include()

    def error(self, tags: str, name: str, cause: str) -> InputError:
        """An error at the line of the element that has this name, and one of these tags."""
        found = (one for one in self._places if one.tag in tags.split() and name in (one.get("name"), one.get("file")))
        return self._error(next(found, None), cause)

    def compile(self, keep_inertia: bool) -> "MjModel":
        """Compile it, with every link as a body of its own and at least `NO_MASS`."""
        mujoco = require_mujoco()
        try:
            if self.is_urdf:
                spec = mujoco.MjSpec.from_string(self._for_mujoco())
                spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
            else:
                spec = mujoco.MjSpec.from_file(str(self.path))
            compiler = spec.compiler
            compiler.fusestatic = compiler.discardvisual = False
            compiler.balanceinertia |= not keep_inertia
            compiler.boundmass = max(compiler.boundmass, NO_MASS)
            compiler.boundinertia = max(compiler.boundinertia, NO_MASS / 100)
            return spec.compile()
        except ValueError as error:
            raise self._located(str(error)) from None

    def _error(self, element: Element | None, cause: str) -> InputError:
        return InputError(f"{self.path if element is None else self._places[element]}: {cause}")

    def _located(self, message: str) -> InputError:
        """MuJoCo's error, at the line of the file or the element that it names."""
        cause = re.sub(r"^(XML )?Error:? ?", "", " ".join(message.split()))
        if "A + B >= C" in cause:
            cause = (
                cause.replace(" use 'balanceinertia' to fix", "")
                + "; correct it, or set `inertia: shapes` in the task file"
            )
        if line := re.search(r",? line (\d+)", cause):
            cause = cause.replace(line[0], "")
            if self.is_urdf:
                return self._error(self._compiled[int(line[1]) - 1], cause)
        for name in re.findall(r"'([^']+)'", cause):
            for element in self._places:
                file = element.get("file") or element.get("filename")
                if (file and name.endswith(file)) or (element.get("name") == name and not line):
                    return self._error(element, cause)
        return InputError(f"{self.path}: {f'line {line[1]}: ' if line else ''}{cause}")

    def _parse(self, path: Path) -> Element:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a model file may hold {MAX_BYTES >> 20} MiB at most")
        builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()

        def start(tag: str, attributes: dict[str, str]) -> None:
            self._places[element := builder.start(tag, attributes)] = f"{path}: line {parser.CurrentLineNumber}"
            if tag.startswith("xacro:") or any("${" in text for text in attributes.values()):
                raise self._error(element, _XACRO.format(path.name, path.name.partition(".")[0]))

        parser.StartElementHandler, parser.EndElementHandler = start, builder.end
        try:
            parser.Parse(path.read_bytes(), True)
        except expat.ExpatError as error:
            raise InputError(f"{path}: line {error.lineno}: is not XML: {expat.ErrorString(error.code)}") from None
        return builder.close()

    def _include(self) -> None:
        includes = list(self._root.iter("include"))
        for include in includes:  # it grows
            if not (path := self.path.parent / include.get("file", "")).is_file() or len(includes) > MAX_FILES:
                raise self._error(include, f"cannot include {path}: it is missing, or one of over {MAX_FILES} files")
            includes += self._parse(path).iter("include")

    def _check_numbers(self) -> None:
        for element in (one for part in _READ for top in self._root.iterfind(part) for one in top.iter()):
            for key in _NUMBERS & element.attrib.keys():
                try:
                    finite = all(math.isfinite(float(word)) for word in element.attrib[key].split() or [""])
                except ValueError:
                    finite = False
                if not finite:
                    raise self._error(element, f"{key} must be numbers such as 0.5, not '{element.attrib[key]}'")

    def _check_joints(self) -> None:
        links, children = [link.get("name", "") for link in self._root.iterfind("link")], set[str]()
        for joint in self._root.iterfind("joint"):
            name, kind, limit = joint.get("name"), joint.get("type"), joint.find("limit")
            if kind not in _JOINT_TYPES:
                raise self._error(joint, f"the joint '{name}': {unknown('type', kind, _JOINT_TYPES)}")
            if (mimic := joint.find("mimic")) is not None:
                raise self._error(mimic, f"the joint '{name}' mimics another, which is not simulated; make it fixed")
            if kind in ("revolute", "prismatic") and (limit is None or _end(limit, "lower") >= _end(limit, "upper")):
                advice = 'add <limit lower="…" upper="…" effort="…"/>' + ", or make it continuous" * (
                    kind == "revolute"
                )
                raise self._error(joint, f"the {kind} joint '{name}' has no limits; {advice}")
            if limit is not None:  # a missing end is 0, and a negative effort means that none is given
                limit.attrib |= {end: str(_end(limit, end)) for end in ("lower", "upper")}
                if _end(limit, "effort") < 0:
                    del limit.attrib["effort"]
            for end in ("parent", "child"):
                if (link := joint.find(end)) is None:
                    raise self._error(joint, f"the joint '{name}' has no <{end}>")
                if (named := link.get("link", "")) not in links:
                    raise self._error(link, unknown("link", named, links))
            if named in children:
                raise self._error(link, f"the link '{named}' has two parents, and closed chains are not simulated")
            children.add(named)

    def _check_tree(self) -> None:
        """MuJoCo would rename a joint whose name is taken, and leave out a link that no joint holds."""
        for tag in ("link", "joint"):
            first: dict[str | None, Element] = {}
            for element in self._root.iterfind(tag):
                if first.setdefault(name := element.get("name"), element) is not element:
                    raise self._error(element, f"there are two {tag}s called '{name}'")
        children = {child.get("link") for child in self._root.iterfind("joint/child")} | {"world"}
        parents = {parent.get("link") for parent in self._root.iterfind("joint/parent")}
        roots = [link for link in self._root.iterfind("link") if link.get("name") not in children]
        roots.sort(key=lambda link: link.get("name") not in parents)
        for link in roots["world" not in parents :]:
            raise self._error(link, f"no joint attaches the link '{link.get('name')}' to the rest")

    def _find_meshes(self) -> None:
        for mesh in self._root.iterfind("link/*/geometry/mesh"):
            if not (path := find_resource(name := mesh.get("filename", ""), self.path.parent)).is_file():
                advice = "; source the workspace that has its package" * name.startswith("package://")
                raise self._error(mesh, f"the mesh {name} is missing{advice}")
            mesh.set("filename", str(path.absolute()))
        for mesh in self._root.iterfind("link/collision/geometry/mesh"):
            if (path := Path(mesh.attrib["filename"])).suffix.lower() not in (".stl", ".obj"):
                raise self._error(mesh, f"a collision mesh must be STL or OBJ; convert {path.name}, or use a box")

    def _for_mujoco(self) -> str:
        """The URDF without what only draws it, which MuJoCo would be slow to load or unable to."""
        robot = Element("robot", name="robot")
        ElementTree.SubElement(
            ElementTree.SubElement(robot, "mujoco"), "compiler", strippath="false", discardvisual="false"
        )
        robot.extend([*self._root.iterfind("link"), *self._root.iterfind("joint")])
        for link in robot.iterfind("link"):
            for part in [*link.iterfind("visual"), *link.iterfind("collision")]:
                part.attrib.clear()
                part[:] = [one for one in part if one.tag in ("origin", "geometry")]
                if part.tag == "visual" and (link.find("collision"), part.find("*/mesh")) != (None, None):
                    link.remove(part)
        self._compiled = [element if element in self._places else None for element in robot.iter()]
        for element in robot.iter():
            element.text, element.tail = "\n", None
        return ElementTree.tostring(robot, "unicode")


def _end(limit: Element, key: str) -> float:
    return float(limit.get(key, 0))
