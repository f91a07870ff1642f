"""From a run's feeds and fetches to a step: the device graph, the planner and scheduling."""
