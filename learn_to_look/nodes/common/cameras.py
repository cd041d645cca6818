"""How the nodes name cameras: the first has the plain topics, the second those in `camera_2/`."""


def camera_topic(camera: int, name: str) -> str:
    """Returns the name of a topic or node for the camera with that index, counted from 0."""
    return f"camera_{camera + 1}/{name}" if camera else name
