"""Separates a file, or a tree of files, into a folder of stems for each."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from stemsmith.separation.separator import NonFiniteOutput, Separator, rest_name
from stemsmith.utils.audio import Audio, AudioFile, gain_to_fit, is_audio, write_audio
from stemsmith.utils.errors import UnreadableAudio, UserError
from stemsmith.utils.files import make_output_folder, walk
from stemsmith.utils.log import log


@dataclass(frozen=True)
class OutputFormat:
    suffix: str = ".wav"
    subtype: str = "FLOAT"

    @classmethod
    def choose(cls, flac: bool, pcm_type: str | None) -> "OutputFormat":
        if flac and pcm_type == "FLOAT":
            raise UserError("FLAC cannot hold float samples. Use --pcm_type PCM_24, or leave out --flac_file.")
        return cls(".flac", pcm_type or "PCM_24") if flac else cls(".wav", pcm_type or "FLOAT")


def plan_outputs(source: Path, store: Path) -> dict[Path, Path]:
    """Each input file with the folder for its stems. No two inputs share one."""
    if source.is_file():
        root, files = source.parent, [source]
    else:
        root, inside, outputs = source, source.resolve(), store.resolve()
        if inside == outputs:
            raise UserError(f"--store_dir is the input folder, {source}. Choose another, such as {source / 'stems'}.")
        files = [file for _, files in walk(source) for file in files if is_audio(file)]
        if inside in outputs.parents:  # earlier stems are not songs
            files = [file for file in files if outputs not in file.resolve().parents]
    if not files:
        raise UserError(f"{source} holds no audio files. Give a WAV, FLAC, MP3, Ogg or AIFF file, or a folder of them.")

    uses = Counter(str(file.with_suffix("")).casefold() for file in files)
    plan = {}
    for file in files:
        shares_name = uses[str(file.with_suffix("")).casefold()] > 1  # a.mp3 beside a.wav
        plan[file] = store / (file if shares_name else file.with_suffix("")).relative_to(root)
    input_folders = {file.parent.resolve() for file in files}
    for folder in plan.values():
        if folder.resolve() in input_folders:
            raise UserError(f"Stems would be written among the inputs, in {folder}. Choose another --store_dir.")
    return plan


def separate_files(
    separator: Separator,
    plan: dict[Path, Path],
    output: OutputFormat,
    *,
    extract_instrumental: bool = False,
    use_tta: bool = False,
    detailed_progress: bool = False,
) -> list[Path]:
    """Returns the files that had to be skipped."""
    skipped = []
    for path, folder in tqdm(plan.items(), unit="file", disable=None):
        try:
            file = AudioFile.probe(path)
            mixture = file.decode()
            stems = separator.separate(mixture, file.sample_rate, use_tta=use_tta, progress=detailed_progress)
        except (UnreadableAudio, NonFiniteOutput) as error:
            log.warning(f"Skipped {path.name}. {error}")
            skipped.append(path)
            continue
        if extract_instrumental:
            lead = next((name for name in stems if name.casefold() == "vocals"), separator.stems[0])
            stems[rest_name(separator.stems)] = mixture - stems[lead]
        _write_stems(stems, make_output_folder(folder), file.sample_rate, output)
    return skipped


def _write_stems(stems: dict[str, Audio], folder: Path, sample_rate: int, output: OutputFormat) -> None:
    gain = 1.0 if output.subtype == "FLOAT" else gain_to_fit(stems.values())
    if gain != 1:
        log.warning(
            f"{folder}: a stem peaks at {1 / gain:.2f}, so all are scaled by {gain:.3f} to fit {output.subtype}."
        )
    for name, stem in stems.items():
        write_audio(folder / f"{name}{output.suffix}", stem * gain, sample_rate, output.subtype)
