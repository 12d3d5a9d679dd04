"""The command's grammar. Each subcommand sets `run` to the function that carries it out."""

import argparse
import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import NoReturn

import torch_percept as tp
from torch_percept.io._conventions import Kind, format_names

from . import contours, flow, flow_results, stereo
from .clips import DEFAULT_RATE
from .errors import UsageError, show
from .rectify import STATES


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see '{self.prog} --help')")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="torch-percept", description="Perception operators for PyTorch.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {tp.__version__}")
    parser.set_defaults(run=lambda _: parser.print_help())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    _define_info(commands.add_parser("info", help="show versions, CPU tiers and CUDA support"))
    _define_stereo(commands.add_parser("stereo", help="compute the disparity map of a stereo pair"))
    _define_flow(commands.add_parser("flow", help="compute the optical flow of images or a video"))
    _define_contours(commands.add_parser("contours", help="detect the contours of images"))
    # argparse gives a list of positionals only those that come before the first option.
    arguments, rest = parser.parse_known_args(argv)
    split = rest.index("--") if "--" in rest else len(rest)
    if rest and "images" in arguments and not any(word.startswith("-") for word in rest[:split]):
        arguments.images += map(Path, rest[:split] + rest[split + 1 :])
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    for option in ("scale", "format"):
        if getattr(arguments, f"truth_{option}", None) and not arguments.truth:
            raise UsageError(f"--truth-{option} needs --truth")
    for name, option in (("state", "--images"), ("cameras", "--cameras")):
        if getattr(arguments, name, None) and not arguments.calib:
            raise UsageError(f"{option} needs --calib")
    return arguments


def _define_info(parser: argparse.ArgumentParser) -> None:
    parser.description = "Show what this build holds and what this machine can run."
    parser.set_defaults(run=lambda _: show(tp.info()))


def _define_stereo(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [LEFT RIGHT] [options]"
    parser.description = (
        "Compute the left image's disparities from a stereo pair, rectified or calibrated, or from "
        "two folders of them. With no images, run on a bundled pair and report the error and the "
        "time on each backend."
    )
    # With nargs="?", argparse would refuse an option between the two images.
    for side in ("left", "right"):
        image = parser.add_argument(side, metavar=side.upper(), type=Path, help="image or folder")
        image.required = False
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE_OR_DIR",
        help=".png for a coloured map, .npy or .pfm for float32 pixels, or a folder for "
        "NAME.disparity.png (default: disparity.png, or this folder for folders)",
    )
    parser.add_argument(
        "--format",
        choices=stereo.FORMATS,
        help="png is a coloured map, and kitti a 16-bit PNG (default: by the extension, or png)",
    )
    _define_device(parser)
    parser.add_argument(
        "--min-disparity",
        metavar="N",
        type=int,
        help="smallest shift searched, in pixels (default: 0, or less if a coarse pass finds that)",
    )
    parser.add_argument(
        "--max-disparity",
        metavar="N",
        type=int,
        help="largest shift searched, in pixels (default: from a coarse pass)",
    )
    parser.add_argument(
        "--mask",
        action="store_true",
        help="also write .mask.png, white where a pixel is valid",
    )
    parser.add_argument(
        "--confidence", action="store_true", help="also write .confidence.pfm, from 0 to 1"
    )
    parser.add_argument(
        "--min-confidence",
        metavar="C",
        type=_fraction,
        help="the least confidence of a valid pixel, from 0 to 1 (default: stereo_match's)",
    )
    parser.add_argument(
        "--speckle-size",
        metavar="PIXELS",
        type=_count,
        help="the size of the islands of disparity that are not valid; 0 keeps all "
        "(default: stereo_match's)",
    )
    parser.add_argument(
        "--calib",
        metavar="FILE|F,B",
        action="append",
        help="a calibration of Middlebury, KITTI, ROS, OpenCV or FoundationStereo, or the focal "
        "length in pixels and the baseline: rectify if needed, and also write .depth.pfm and a "
        "coloured .ply. Repeat it for ROS's left and right file, or OpenCV's two",
    )
    parser.add_argument(
        "--images",
        dest="state",
        choices=STATES,
        help="what they are, where --calib describes both (default: by their size or their rows)",
    )
    parser.add_argument(
        "--cameras",
        metavar="L,R",
        type=_two_counts,
        help="which of KITTI's took the images (default: 0,1 for grey ones, and 2,3 for colour)",
    )
    parser.add_argument(
        "--truth",
        metavar="FILE_OR_DIR",
        type=Path,
        help="score against this map, or against a folder's maps that are named as the left images",
    )
    parser.add_argument(
        "--truth-scale",
        metavar="LEVELS",
        type=_positive_number,
        help="the truth's value for one pixel, which an 8-bit file does not record",
    )
    _define_truth_format(parser, "disparity")
    parser.set_defaults(run=stereo.run, extra="cli")


def _define_flow(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (A B | FOLDER | VIDEO) [options]"
    parser.description = (
        "Compute the optical flow from image A to image B, or from each frame of a folder or a "
        "video to the next, with torchvision's RAFT."
    )
    parser.add_argument(
        "images", metavar="A B | FOLDER | VIDEO", type=Path, nargs="*", help="two images, or frames"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE_OR_DIR",
        help="a .png, .flo, .npy or .pfm file; for frames, a .mp4, .mov, .mkv or .webm video; or "
        "a folder for NAME.flow.png (default: flow.png, this folder for a folder, and "
        "NAME.flow.mp4 for a video)",
    )
    parser.add_argument(
        "--fps",
        metavar="RATE",
        type=_frame_rate,
        help=f"of a video made from a folder, as in 24 or 30000/1001 (default: {DEFAULT_RATE})",
    )
    parser.add_argument(
        "--format",
        choices=flow_results.FORMATS,
        help="png is the colour wheel, and kitti a 16-bit PNG (default: by the extension, or png)",
    )
    _define_device(parser)
    parser.add_argument(
        "--weights",
        metavar="FILE",
        type=Path,
        help="a state dict of the large or the small model (default: download torchvision's large)",
    )
    parser.add_argument(
        "--updates",
        metavar="N",
        type=_positive_integer,
        default=12,
        help="rounds of refinement (default: %(default)s)",
    )
    parser.add_argument(
        "--max-flow",
        metavar="PIXELS",
        type=_positive_number,
        help="the length at the colour wheel's rim (default: the longest of each picture, or "
        "with a video the longest in pairs from all over the clip)",
    )
    parser.add_argument(
        "--occlusion",
        action="store_true",
        help="also write a mask, .occlusion.png or a second video, from the backward flow",
    )
    parser.add_argument(
        "--truth",
        metavar="FILE_OR_DIR",
        type=Path,
        help="score against this flow, or against a folder's flows that are named as the frames",
    )
    _define_truth_format(parser, "flow")
    parser.set_defaults(run=flow.run, extra="flow")


def _define_contours(parser: argparse.ArgumentParser) -> None:
    parser.description = "Detect contours with gPb. With no image, run on a bundled photograph."
    parser.add_argument("images", metavar="IMAGE", type=Path, nargs="*")
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE_OR_DIR",
        help="a .png, .pgm or .npy file, or a folder for NAME.contours.png (default: this folder)",
    )
    parser.add_argument(
        "--format",
        choices=[suffix[1:] for suffix in contours.EXTENSIONS],
        help="of the files in a folder (default: png)",
    )
    _define_device(parser)
    parser.add_argument("--fast", action="store_true", help="leave out the spectral part")
    parser.set_defaults(run=contours.run, extra="cli")


def _define_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", metavar="D", help="cpu, cuda or cuda:N (default: cuda if available, else cpu)"
    )


def _define_truth_format(parser: argparse.ArgumentParser, kind: Kind) -> None:
    parser.add_argument(
        "--truth-format",
        metavar="NAME",
        choices=format_names(kind),
        help="the truth's data set, where their files look alike: %(choices)s",
    )


def _positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got '{text}'")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"expected an integer from 0 to 2^31 - 1, got '{text}'")
    return int(text)


def _two_counts(text: str) -> tuple[int, int]:
    if text.count(",") != 1:
        raise argparse.ArgumentTypeError(f"expected two numbers such as 2,3, got '{text}'")
    left, right = map(_count, text.split(","))
    return left, right


def _fraction(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number from 0 to 1, got '{text}'")


def _frame_rate(text: str) -> Fraction:
    with suppress(ValueError, ZeroDivisionError):
        if 0.01 <= Fraction(text) <= 1000:  # Matroska counts milliseconds
            return Fraction(text).limit_denominator(1001)
    raise argparse.ArgumentTypeError(f"expected a rate from 0.01 to 1000, got '{text}'")


def _positive_number(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a positive number, got '{text}'")
