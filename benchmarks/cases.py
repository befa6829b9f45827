"""The table of cases. Each is the module of its name, which the runner starts as a script."""

from pathlib import Path
from typing import NamedTuple

from benchmarks.common import ROOT
from benchmarks.needs import AUDIO_SEPARATOR, FFMPEG, GPU, PEERS, REFERENCE, SONGS, Need, package


class Case(NamedTuple):
    measures: str
    needs: tuple[Need, ...] = ()
    """What the runner checks before it starts the case."""
    parts_need: tuple[Need, ...] = ()
    """What depends on the case's arguments, and so is checked by the case."""
    fewest_rounds: int | None = None
    """None for a case that has no rounds."""
    default_output: Path | None = None

    def summary(self):
        sentences = [self.measures]
        for opening, needs in ("Needs", self.needs), ("May need", self.parts_need):
            if needs:
                sentences.append(f"{opening} {', '.join(need.name for need in needs)}")
        if self.fewest_rounds is not None:
            sentences.append("Takes --rounds")
        return ". ".join(sentences) + "."


CASES = {
    "audit_accuracy": Case("What `audit` finds of planted faults, with little_data's models", (SONGS,)),
    "check_growth": Case("The time of `check` at ten times the songs"),
    "csdr": Case("The agreement and speed of `csdr` beside museval", (SONGS, PEERS)),
    "estimates": Case("The memory that `check --vram` estimates, and that of real steps"),
    "export_agreement": Case("LoRA exports and adapters, run in MSST", (SONGS, PEERS, REFERENCE, package("peft"))),
    "false_alarms": Case("Whether the small recipes raise the alarm early in a run", (SONGS,)),
    "family_agreement": Case("Our networks' output beside the peers', on the same weights", (SONGS, PEERS)),
    "fine_tuning": Case("The score and cost of three ways to fine-tune, and of a student", (SONGS, REFERENCE)),
    "flat_folder": Case("The time to separate many files into one folder", fewest_rounds=1),
    "full_recipes": Case("Steps of the `musdb_` recipes, and their scores when narrowed", (SONGS,)),
    "gradient_check": Case("The time and margin of a run's check of its gradients", parts_need=(SONGS,)),
    "in_audio_separator": Case("Our exports' stems in audio-separator", (SONGS, FFMPEG, AUDIO_SEPARATOR)),
    "interval_coverage": Case("How often the 95% interval of `compare` holds the truth"),
    "learning": Case("What each choice in `bs_roformer_small` is worth", (SONGS,)),
    "little_data": Case("What dirty data costs, and what mending and self-training give back", (SONGS,)),
    "loading": Case("Examples a second beside MSST, and the index's cost", (SONGS,), (PEERS,), fewest_rounds=1),
    "long_recording": Case("The memory and time of separating or scoring a long recording"),
    "memory": Case("Whether memory stays flat over 2,000 steps"),
    "on_gpu": Case(
        "The GPU tests, `selftest` and the speed benchmark",
        (GPU,),
        (SONGS, PEERS, REFERENCE),
        fewest_rounds=1,
        default_output=ROOT / "runs/test-gpu.txt",
    ),
    "one_stem": Case("The time to separate one stem beside all four", (SONGS,), fewest_rounds=1),
    "onnx_export": Case(
        "The agreement and speed of ONNX exports", (SONGS, package("onnxruntime")), (REFERENCE,), fewest_rounds=0
    ),
    "pipes_and_ranking": Case("A pipe's memory, and the time of `valid.py --each`", (), (FFMPEG, SONGS), 1),
    "precision": Case("The agreement of 16-bit outputs and gradients with fp32", (SONGS, REFERENCE)),
    "prepare_alignment": Case("What `prepare --align` mends of late and inverted tracks", (SONGS,)),
    "prepare_growth": Case("The time and memory of `prepare` at ten times the input"),
    "race": Case("Recipes' scores at equal training time", parts_need=(SONGS,)),
    "restoration_songs": Case("The folders that the restoration examples start from", (SONGS, package("pedalboard"))),
    "sharding": Case("Each rank's memory with and without `training.shard_model`"),
    "speed": Case("Our speed and memory beside the peers'", (), (SONGS, PEERS, REFERENCE), fewest_rounds=1),
    "time_to_score": Case("The time to reach MSST's score after 15 minutes", (SONGS, PEERS)),
    "track_names": Case("The share of real track names that `prepare` puts in the right stem", (REFERENCE,)),
    "under_load": Case("How much training slows on busy cores", (SONGS,), fewest_rounds=1),
}
