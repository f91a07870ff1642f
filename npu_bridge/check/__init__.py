"""``npu-bridge check``: runs a script for a few steps and reports what would go wrong on a card.

- `command` reads the settings, starts the job and gathers its reports.
- `sandbox` keeps the job from changing the user's files.
- `script` runs inside the job's processes: it shortens loops and hooks into each step.
- `probes` measure values inside a step, and `rules` turn what the hooks see into findings.
- `report` holds the findings, and writes them as text, JSON, JUnit and SARIF.
- `watch` offers the check as a function. Importing it loads no TensorFlow.
"""
