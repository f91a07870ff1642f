"""``ais_bench.infer.summary``, whose one object scripts fill with times and then report."""

from npu_bridge.acl.runner.summary import RunSummary

summary = RunSummary()
