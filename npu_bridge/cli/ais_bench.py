"""``ais_bench``: runs a model on batches of files, and writes their outputs and a summary."""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray
from tqdm import tqdm

from npu_bridge import runtime
from npu_bridge.acl.core import state
from npu_bridge.acl.models.description import GearTensors
from npu_bridge.acl.runner import gears, inputs, outputs
from npu_bridge.acl.runner.inputs import Sample
from npu_bridge.acl.runner.model import ModelRunner, RunTimes
from npu_bridge.acl.runner.summary import RunSummary
from npu_bridge.base.messages import must_be, show
from npu_bridge.base.output import make_unique_folder
from npu_bridge.cli import running
from npu_bridge.cli.arguments import integer
from npu_bridge.models.om.recipe import DIMS, RANGE

_MADE_UP = "pure_infer_data"


class _Batch(NamedTuple):
    tensors: GearTensors
    #: One empty sample stands for inputs that are made up.
    samples: Sequence[Sample] = ((),)
    #: The samples that it has room for.
    capacity: int = 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ais_bench", description="Run an .om model on the emulated NPU. Times are this CPU's."
    )
    running.add_shared_flags(parser, {})
    add = parser.add_argument
    switch = functools.partial(add, type=running.boolean, default=False, metavar="BOOL")
    add("-i", "--input", default="", help="files, or a folder for each input (default: made up)")
    add("-o", "--output", help="the outputs go to a folder in this (default: no files)")
    add("--output_dirname", help="that folder's name (default: the time)")
    add("--outfmt", type=str.upper, choices=("BIN", "NPY", "TXT"), default="BIN")
    add("-l", "--loop", type=integer(1), default=1, help="runs of each batch (default: 1)")
    add("-d", "--device", default="0", help="a device, or several, as in 0,1")
    add("--batchsize", type=integer(1), help="for the throughput (default: the first input's)")
    add("--warmup_count", type=integer(0), default=1, help="runs that are not timed (default: 1)")
    add("--pure_data_type", type=str.lower, choices=("zero", "random"), default="zero")
    add("--output_batchsize_axis", type=integer(0), default=0, help="along which outputs are split")
    add("--dymShape_range", help="run on made-up inputs of each shape, as in x:1-4,16~64~16")
    add("--acl_json_path", help="AscendCL's config file, for a dump of chosen ops")
    switch("--auto_set_dymdims_mode", help="take each gear from the shapes of .npy files")
    switch("--auto_set_dymshape_mode", help="the same, for a model with ranges")
    switch("--divide_input", help="share the samples out among the devices")
    switch("--display_all_summary", help="also print the times of handing tensors in and out")
    for flag in ("--run_mode", "--pipeline", "--threads", "--dump_npy", "--infer_queue_count"):
        add(flag, metavar="ANY", help="has no effect here")
    return parser


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args([word for word in arguments if word.strip()])
    if options.output_dirname and not options.output:
        parser.error("--output_dirname needs --output.")
    if options.dymShape_range and (options.input or options.output_dirname):
        parser.error("--dymShape_range makes up its inputs, and writes no outputs.")
    if _own_shapes(options) and not options.input:
        parser.error("--auto_set_dymdims_mode and --auto_set_dymshape_mode need --input.")
    return running.run_job(_run, options, options.acl_json_path)


def _run(options: argparse.Namespace) -> None:
    paths = inputs.listed_paths(options.input)
    devices = gears.parse_numbers("--device", options.device)
    if not devices or len(set(devices)) < len(devices):
        raise ValueError(must_be("--device", "a device, or several that differ", options.device))
    for device in devices:
        runtime.get_device(device)
    folder, throughputs = None, []
    for position, device in enumerate(devices):
        with running.loaded(options, device) as runner:
            running.say(f"[INFO] load model {options.model} success")
            room = running.chosen_room(runner, options, is_needed=False)
            if options.dymShape_range:
                _sweep(runner, room, options)
                continue
            samples = _samples(runner, paths, options)
            if options.divide_input and samples:
                samples = samples[position :: len(devices)]
                if not samples:
                    continue
            batches = _batches(runner, samples, options)
            folder = own = folder or _new_folder(options)
            if folder and len(devices) > 1:
                os.makedirs(own := os.path.join(folder, f"device{device}"), exist_ok=True)
            throughputs.append(_run_batches(runner, batches, room, own, options))
    if len(throughputs) > 1:
        running.say(f"[INFO] summary throughput:{sum(throughputs)}")


def _own_shapes(options: argparse.Namespace) -> str | None:
    """Give the kind of open shape that the input files choose, if they do."""
    if options.auto_set_dymshape_mode:
        return RANGE
    return DIMS if options.auto_set_dymdims_mode else None


def _samples(runner: ModelRunner, paths: list[str], options: argparse.Namespace) -> list[Sample]:
    samples = inputs.paired_by_position(paths, runner.description.declared) if paths else []
    owners: dict[str, Sample] = {}
    for sample in samples if options.output else ():
        if (owner := owners.setdefault(_stem(sample), sample)) != sample:
            raise ValueError(
                f"The outputs of {show(sample[0])} would replace those of {show(owner[0])}, since "
                "a file's name counts only up to its first dot. Rename the files."
            )
    return samples


def _stem(sample: Sample) -> str:
    return os.path.basename(sample[0]).partition(".")[0] if sample else _MADE_UP


def _batches(
    runner: ModelRunner, samples: list[Sample], options: argparse.Namespace
) -> list[_Batch]:
    """Plan the runs, and check the size of every file before the first."""
    if key := _own_shapes(options):
        batches = [_Batch(_own_tensors(runner, key, sample), [sample]) for sample in samples]
    else:
        tensors = running.chosen_tensors(runner, options)
        if not samples:
            return [_Batch(tensors)]
        step = inputs.samples_per_batch(samples[0], tensors.buffers[0])
        batches = [
            _Batch(tensors, samples[i : i + step], step) for i in range(0, len(samples), step)
        ]
    for batch in batches:
        for sample in batch.samples:
            inputs.check_sizes(sample, batch.tensors.buffers, batch.tensors.buffers, batch.capacity)
    return batches


def _own_tensors(runner: ModelRunner, key: str, sample: Sample) -> GearTensors:
    shapes = inputs.shapes_of(sample)
    try:
        return runner.at_shapes(key, shapes)
    except ValueError as error:
        raise ValueError(f"{show(sample[0])}: {error}") from None


def _new_folder(options: argparse.Namespace) -> str | None:
    if not options.output:
        return None
    time_name = time.strftime("%Y_%m_%d-%H_%M_%S")
    name = options.output_dirname or make_unique_folder(Path(options.output), time_name).name
    os.makedirs(folder := os.path.join(options.output, name), exist_ok=True)
    running.say(f"[INFO] output path:{folder}")
    return folder


def _sweep(runner: ModelRunner, room: list[int], options: argparse.Namespace) -> None:
    swept = gears.parse_sweep("--dymShape_range", options.dymShape_range)
    batches = [_Batch(runner.at_shapes(RANGE, shapes)) for shapes in swept]
    for shapes, batch in zip(swept, batches, strict=True):
        spelt = ";".join(f"{name}:{','.join(map(str, dims))}" for name, dims in shapes.items())
        running.say(f"[INFO] --dymShape {spelt}")
        _run_batches(runner, [batch], room, None, options)


def _run_batches(
    runner: ModelRunner,
    batches: list[_Batch],
    room: list[int],
    folder: str | None,
    options: argparse.Namespace,
) -> float:
    """Warm up, run and write each batch, and report. Gives the throughput."""

    def feeds_of(batch: _Batch) -> list[NDArray[Any]]:
        is_random = options.pure_data_type == "random"
        return inputs.feeds_for(batch.samples, batch.tensors.buffers, batch.capacity, is_random)

    # Without a warm-up, the steps of a dump are the batches.
    if options.warmup_count and not state.current.dump:
        runner.run(feeds_of(batches[0]), batches[0].tensors, room, options.warmup_count)
        running.say(f"[INFO] warm up {options.warmup_count} done")
    runner.times = times = RunTimes()
    summary = RunSummary(times.compute, times.to_device, times.to_host)
    total = len(batches) * options.loop
    with tqdm(total=total, desc="Inference", unit="run", delay=1, mininterval=1) as bar:
        for batch in batches:
            feeds = feeds_of(batch)
            for _ in range(options.loop):
                results = runner.run(feeds, batch.tensors, room)
                bar.update()
            if folder:
                summary.filesinfo += _write(batch, results, folder, options)
    sizes = (x.dims[0] if x.dims else 1 for batch in batches for x in batch.tensors.inputs[:1])
    batch_size = options.batchsize or statistics.mean(list(sizes) or [1])
    return summary.report(batch_size, folder, options.display_all_summary)


def _write(
    batch: _Batch, results: list[NDArray[Any]], folder: str, options: argparse.Namespace
) -> list[dict[str, list[str]]]:
    """Write each sample's outputs, and list its files for the summary."""
    axis, suffix, listed = options.output_batchsize_axis, options.outfmt.lower(), []
    parts = [outputs.split(result, batch.capacity, axis) for result in results]
    for sample, *arrays in zip(batch.samples, *parts, strict=False):
        paths = [os.path.join(folder, f"{_stem(sample)}_{n}.{suffix}") for n in range(len(arrays))]
        for path, array in zip(paths, arrays, strict=True):
            outputs.write(path, array, "f")
        listed.append({"infiles": list(sample or [_MADE_UP]), "outfiles": paths})
    return listed


if __name__ == "__main__":  # Below the launcher, this file is ``python -m ais_bench``.
    sys.exit(main(sys.argv[1:]))
