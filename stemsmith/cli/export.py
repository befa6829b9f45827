"""Write a model as bare weights and a config, which MSST loads too, and optionally as ONNX."""

import argparse

from stemsmith.cli import flags
from stemsmith.utils.files import as_paths
from stemsmith.utils.log import log

USAGE = "%(prog)s --start_check_point PATH [PATH ...] --output DIR [more flags]"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--start_check_point",
        nargs="+",
        action="extend",
        metavar="PATH",
        required=True,
        help="weights, a run folder for its best, or a published model; several are averaged",
    )
    parser.add_argument("--output", metavar="DIR", required=True, help="gets model.ckpt and config.yaml")
    parser.add_argument("--safetensors", action="store_true", help="write model.safetensors in its place")
    parser.add_argument("--fp16", action="store_true", help="half the size; model.onnx stays fp32")
    parser.add_argument("--onnx", action="store_true", help="also write model.onnx, and check it against torch")
    parser.add_argument("--config_path", metavar="YAML", help="for weights that hold no config")
    parser.add_argument("--model_type", metavar="TYPE", help="default: from the config or the weights")
    flags.add_adapter_flags(parser)
    flags.add_set_flag(parser)


def run(args: argparse.Namespace) -> int:
    from stemsmith.checkpoints.bags import read_bag
    from stemsmith.checkpoints.export import export
    from stemsmith.separation.loading import load

    [folder] = as_paths(args.output)
    options = {"model_type": args.model_type, "overrides": flags.overrides(args), "adapter": args.lora_checkpoint_peft}
    for bag in filter(None, map(read_bag, args.start_check_point)):
        bag.only_member()  # refuses a larger one before any is loaded
    separators = (load(checkpoint, args.config_path, "cpu", **options) for checkpoint in args.start_check_point)
    models = ((it.model, it.config) for it in separators)
    path = export(models, folder, safetensors=args.safetensors, fp16=args.fp16, onnx=args.onnx)
    if args.fp16 and args.onnx:
        log.info(f"--fp16 acts on {path.name} alone: model.onnx is in fp32.")
    log.info(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB), with config.yaml beside it.")
    return 0
