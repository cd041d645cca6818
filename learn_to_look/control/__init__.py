"""What the saccade planner decides, without ROS.

Whatever takes time is a generator that yields while it waits. The `Arbiter` steps them after each
incoming message, so one thread serves everything and any of them can be ended between two steps.

A check that can fail returns the reason as a sentence for the user, or "" if all is well.
"""
