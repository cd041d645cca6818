"""What a run leaves behind: the calibration, the lens for ROS, the mosaic and a report."""

from learn_to_look.report.results import write_paper_results, write_results

__all__ = ["write_paper_results", "write_results"]
