"""From a run's feeds and fetches to a step: mirror, work, planner, scheduling."""
