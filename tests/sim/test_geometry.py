import numpy as np
import pybullet
import pytest
from scipy.spatial.transform import Rotation

from entropy_sim.errors import InputError
from entropy_sim.geometry import Geometry
from entropy_sim.opencat.constants import URDF

CRANE = """<robot name="crane">
<link name="hook"><collision><geometry><capsule radius="0.1" length="0.4"/></geometry></collision></link>
<link name="base"><visual><geometry><box size="1 2 3"/></geometry>
<material name="red"><color rgba="1 0 0 1"/></material></visual></link>
<link name="jib"><visual><geometry><cylinder radius="0.1" length="1"/></geometry><material name="red"/></visual></link>
<joint name="slide" type="prismatic"><parent link="jib"/><child link="hook"/><axis xyz="0 0 -1"/>
<limit lower="-9" upper="9" effort="1" velocity="1"/></joint>
<joint name="slew" type="continuous"><parent link="base"/><child link="jib"/><origin xyz="1 0 2" rpy="0.3 -0.2 1"/>
<axis xyz="0.6 0 0.8"/></joint></robot>"""


@pytest.fixture
def crane(tmp_path):
    (path := tmp_path / "crane.urdf").write_text(CRANE)
    return path


@pytest.mark.parametrize("robot", ["crane", "opencat"])
def test_links_are_where_pybullet_puts_them(robot, crane):
    path, client = crane if robot == "crane" else URDF, pybullet.connect(pybullet.DIRECT)
    body, geometry = pybullet.loadURDF(str(path), physicsClientId=client), Geometry(path)
    joints = [pybullet.getJointInfo(body, index, client) for index in range(pybullet.getNumJoints(body, client))]
    random = np.random.default_rng(0)
    positions = {joint[1].decode(): random.uniform(-2, 2, 5) for joint in joints if joint[2] != pybullet.JOINT_FIXED}
    poses = geometry.link_poses(positions)
    for row in range(5):
        for index, name, *_ in joints:
            if name.decode() in positions:
                pybullet.resetJointState(body, index, positions[name.decode()][row], physicsClientId=client)
        for joint in joints:
            *_, place, turn = pybullet.getLinkState(body, joint[0], 0, 1, client)
            pose = poses[joint[12].decode()][row]
            assert pose[:3, 3] == pytest.approx(place, abs=1e-5)
            assert pose[:3, :3] == pytest.approx(Rotation.from_quat(turn).as_matrix(), abs=1e-5)
    pybullet.disconnect(client)


def test_shapes_have_their_sizes_and_colours_and_the_lowest_point_is_on_one(crane):
    geometry = Geometry(crane)
    hook, base, jib = geometry.shapes
    assert hook.size == pytest.approx([0.2, 0.2, 0.6]) and jib.rgba.tolist() == base.rgba.tolist() == [1, 0, 0, 1]
    assert geometry.lowest(np.eye(3), geometry.link_poses({})) == pytest.approx(-1.5)
    poses = geometry.link_poses({"slide": 9.0})
    assert geometry.lowest(np.eye(3), poses) == pytest.approx(2 - 9.2 * np.cos(0.3) * np.cos(0.2) - 0.1)
    assert np.ptp(geometry.corners(poses)[1], axis=0) == pytest.approx([1, 2, 3])


@pytest.mark.parametrize("name", ["package://arm/meshes/a.stl", "../meshes/a.stl"])
def test_a_mesh_is_found_in_its_package(tmp_path, name):
    for folder in ("meshes", "urdf"):
        (tmp_path / folder).mkdir()
    (mesh := tmp_path / "meshes/a.stl").touch()
    link = f'<link name="a"><visual><geometry><mesh filename="{name}"/></geometry></visual></link>'
    (path := tmp_path / "urdf/arm.urdf").write_text(f"<robot>{link}</robot>")
    assert Geometry(path).shapes[0].mesh.samefile(mesh)


@pytest.mark.parametrize("text", ["<robot", "<robot/>", CRANE.replace('size="1 2 3"', "")])
def test_a_broken_urdf_is_refused_by_name(crane, text):
    crane.write_text(text)
    with pytest.raises(InputError, match=r"crane\.urdf: is not the URDF"):
        Geometry(crane)
