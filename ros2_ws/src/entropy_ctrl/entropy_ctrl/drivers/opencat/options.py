"""The parameters of the OpenCat's drivers."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, TypeAdapter

from entropy_ctrl.parameter_types import Parameters

Sign = Annotated[Literal[1, -1], BeforeValidator(TypeAdapter(int).validate_python)]


class OpenCatOptions(Parameters, frozen=True):
    roll_sign: Sign = Field(1, description="OpenCat: -1 if its roll reads the wrong way")
    pitch_sign: Sign = Field(1, description="OpenCat: -1 if its pitch reads the wrong way")
    yaw_sign: Sign = Field(1, description="OpenCat: -1 if its yaw reads the wrong way")
