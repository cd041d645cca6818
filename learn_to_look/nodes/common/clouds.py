"""Coloured points for RViz."""

from array import array

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header

from learn_to_look.geometry.arrays import Array


def cloud_message(places: Array, colours: Array, frame: str) -> PointCloud2:
    """Returns a cloud of points with BGR colours. Its zero stamp makes RViz use the latest TF."""
    points = np.zeros((len(places), 4), "<f4")
    points[:, :3] = places
    points.view(np.uint8)[:, 12:15] = colours  # the bits 0x00RRGGBB
    fields = [
        PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, name in enumerate(("x", "y", "z", "rgb"))
    ]
    return PointCloud2(
        header=Header(frame_id=frame),
        height=1,
        width=len(points),
        fields=fields,
        point_step=16,
        row_step=16 * len(points),
        data=array("B", points.tobytes()),
        is_dense=True,
    )
