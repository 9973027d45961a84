"""The parameters of the `crazyflie` driver."""

from pydantic import Field

from entropy_ctrl.parameter_types import Parameters


class CrazyflieOptions(Parameters, frozen=True):
    ceiling: float = Field(2.0, gt=0, le=100, description="Crazyflie: its greatest height, m")
    position_only: bool = Field(False, description="Crazyflie: send it the position of external_pose, not the attitude")
