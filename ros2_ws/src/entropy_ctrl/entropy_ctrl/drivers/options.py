"""The parameters of all built-in drivers, joined."""

from entropy_ctrl.drivers.base.options import BaseOptions
from entropy_ctrl.drivers.crazyflie.options import CrazyflieOptions
from entropy_ctrl.drivers.opencat.options import OpenCatOptions


class BuiltInDriverOptions(BaseOptions, CrazyflieOptions, OpenCatOptions, frozen=True):
    pass
