"""What the saccade planner decides, without ROS.

Whatever takes time is a generator that yields while it waits. The `Arbiter` steps them after each
piece of news, so one thread serves everything and any of them can be ended between two steps.
"""
