"""How the nodes name cameras: the first has the plain topics, the second those in `camera_2/`."""


def camera_frames(parameter: str) -> list[str]:
    """The optical frames in a `camera_frame` parameter, which has commas between them."""
    return [frame.strip() for frame in parameter.split(",") if frame.strip()]


def camera_topic(camera: int, name: str) -> str:
    return f"camera_{camera + 1}/{name}" if camera else name
