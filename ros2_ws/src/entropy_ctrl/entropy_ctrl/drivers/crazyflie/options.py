"""The parameters of the `crazyflie` driver."""

from pydantic import Field

from entropy_ctrl.parameter_types import Parameters


class CrazyflieOptions(Parameters, frozen=True):
    position_only: bool = Field(False, description="Crazyflie: send it the position of external_pose, not the attitude")
