"""Which nodes run, with which parameters. The launch file and `entropy-ctrl run` both read this."""

from typing import Any

from pydantic import Field

from entropy_ctrl import parameters as p

NODES: dict[str, type[p.NodeParameters]] = {
    "driver": p.DriverParameters,
    "policy": p.PolicyParameters,
    "recorder": p.RecorderParameters,
}


class StackOptions(p.Parameters, frozen=True):
    """A node takes those that it has a parameter for."""

    robot: p.RobotName
    policy: p.PolicySource
    reference: p.ReferenceSource
    absolute: p.Absolute
    speed_scale: p.SpeedScale
    monitor: p.Monitored
    fault: p.Faults
    seed: p.Seed
    duration: p.Duration
    lockstep: p.Lockstep
    gui: p.Gui
    record: p.Record
    failure_folder: p.FailureFolder
    namespace: str = Field(
        "",
        pattern=r"^/?([A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*)?$",
        max_length=100,
        description="the nodes' namespace; by default the robot's name",
    )
    use_sim_time: bool = Field(False, description="publish /clock from the simulation, and run the nodes on it")
    network: bool = Field(False, description="let other machines reach the nodes, by your own DDS settings")

    @property
    def full_namespace(self) -> str:
        return "/" + (self.namespace or self.robot).lstrip("/")


def nodes(options: StackOptions) -> dict[str, dict[str, Any]]:
    """The parameters of each node, by its name."""
    about = options.model_dump_json(
        include={"policy", "reference", "absolute", "speed_scale", "monitor", "fault", "seed"}
    )
    values = options.model_dump() | {"await_recorder": True, "about": about}
    return {
        name: {key: value for key, value in values.items() if key in model.model_fields or key == "use_sim_time"}
        for name, model in NODES.items()
    }
