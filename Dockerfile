# docker build -t entropy_ctrl . && docker run --rm -it entropy_ctrl
# For Humble, add --build-arg DISTRO=humble. Use the distribution of the robot's other nodes.
ARG DISTRO=jazzy
FROM ros:$DISTRO

RUN apt-get update \
    && apt-get install -y --no-install-recommends libusb-1.0-0 python3-dev python3-venv \
        ros-$ROS_DISTRO-ackermann-msgs ros-$ROS_DISTRO-tf2-msgs \
    && rm -rf /var/lib/apt/lists/*

# The environment sees apt's colcon and shadows apt's numpy, which pip could not replace.
RUN python3 -m venv --system-site-packages /opt/venv
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1

WORKDIR /opt/entropy_ctrl
# PyBullet has no wheel for Python 3.12 or for Arm and compiles slowly, so it gets a layer of its own.
COPY constraints.txt .
RUN pip install -c constraints.txt pybullet

COPY . .
RUN pip install -c constraints.txt ".[crazyflie]"

# The nodes run on the Python that runs colcon, and the `colcon` script would use the system's.
RUN . /opt/ros/$ROS_DISTRO/setup.sh \
    && cd ros2_ws \
    && python -m colcon build \
    && sed -i '/^exec /i source /opt/entropy_ctrl/ros2_ws/install/setup.bash --' /ros_entrypoint.sh

# Bags go to the working directory.
WORKDIR /data
# A short flight checks the image, and compiles the kernels so that containers start at once.
RUN /ros_entrypoint.sh ros2 launch entropy_ctrl quadrotor_sim.launch.py lockstep:=true duration:=1

# `docker stop` then acts as Ctrl-C. On SIGTERM, `ros2 launch` exits without stopping its nodes.
STOPSIGNAL SIGINT
CMD ["ros2", "launch", "--noninteractive", "entropy_ctrl", "quadrotor_sim.launch.py"]
