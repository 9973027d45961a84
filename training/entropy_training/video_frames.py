"""Encoding a robot's poses as a video."""

import io
from collections.abc import Iterable
from contextlib import closing
from fractions import Fraction

import av
from PIL import ImageDraw, ImageFont

from entropy_sim.camera import HEIGHT, WIDTH, Camera
from entropy_training.video import Frame, Scene


def encode(scene: Scene, frames: Iterable[Frame], frame_s: float) -> bytes:
    """Render the frames, each shown for `frame_s` seconds, and return the content of an MP4 file."""
    content, font = io.BytesIO(), ImageFont.load_default(16)
    with closing(Camera(*scene)) as camera, av.open(content, "w", format="mp4") as file:
        stream = file.add_stream("libx264", Fraction(1 / frame_s).limit_denominator(100), {"preset": "veryfast"})
        stream.width, stream.height, stream.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for pose, caption, colour in frames:
            image = camera.picture(pose)
            draw = ImageDraw.Draw(image)
            draw.rectangle((0, 0, WIDTH, 26), colour)
            draw.text((8, 4), caption, "white", font)
            file.mux(stream.encode(av.VideoFrame.from_image(image)))
        file.mux(stream.encode())
    return content.getvalue()
