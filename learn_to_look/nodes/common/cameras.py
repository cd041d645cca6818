"""How the nodes name cameras: the first has the plain topics, the second those in `camera_2/`."""


def camera_topic(camera: int, name: str) -> str:
    return f"camera_{camera + 1}/{name}" if camera else name
