"""Distillation and self-training: some or all examples come from unlabelled songs, whose stems a teacher has made."""

import torch

from stemsmith.config.checks import is_self_taught, remixes_unlabelled
from stemsmith.config.loading import global_batch
from stemsmith.data.examples import Interleaved
from stemsmith.data.index.songs import SongIndex
from stemsmith.data.song_examples import SongExamples
from stemsmith.tasks.datasets import Datasets
from stemsmith.tasks.doubt import doubt_of
from stemsmith.tasks.separation import Separation
from stemsmith.tasks.teacher import label_by_teacher, unlabelled_songs
from stemsmith.tasks.teacher_examples import RemixedWithReal, TeacherExamples
from stemsmith.utils.distributed.ranks import Ranks, own_share
from stemsmith.utils.errors import counted


class Distillation(Separation):
    def datasets(
        self, songs: tuple[SongIndex, SongIndex], device: torch.device, ranks: Ranks, most_songs: int | None = None
    ) -> Datasets:
        datasets, config, run = super().datasets(songs, device, ranks, most_songs), self.config, self.config.run
        if is_self_taught(config) and not run.self_training_round:
            waiting = ranks.on_all(lambda: unlabelled_songs(config))  # A wrong path should not wait for this stage.
            datasets.summary["unlabelled"] = (
                f"{counted(len(waiting), 'song')}, from the first round of self-training on"
            )
            return datasets

        taught, batch = label_by_teacher(config, device, ranks, most_songs), global_batch(config, ranks.size)
        remixes = remixes_unlabelled(config)
        if run.drop_doubtful:  # The ranks share the measuring, and then each reads all.
            ranks.on_all(lambda: [doubt_of(song) for song in own_share(taught.songs)])
        distilled = TeacherExamples(taught, self._make_mixer(), batch, remixes, run.drop_doubtful or 0)
        labelled, share = datasets.examples, run.unlabelled_share
        if share is None:
            share = 0.5 if labelled else 1
        if remixes and isinstance(labelled, SongExamples) and labelled.kind.remixes:
            datasets.examples = RemixedWithReal(labelled, distilled, share)
            use = f"{share:.0%} of the stems, remixed with real ones"
        else:
            datasets.examples = Interleaved(labelled, distilled, share)
            use = f"{share:.0%} of the examples" + ", remixed with each other" * remixes
        doubt = f", without the most doubtful {run.drop_doubtful:.0%}" if run.drop_doubtful else ""
        datasets.notes += [f"Unlabelled songs: {note}" for note in (*taught.notes, *distilled.notes())]
        datasets.summary["unlabelled"] = f"{taught.amount()}{doubt}, {use}"
        datasets.further_songs += taught.songs
        datasets.traits.append(taught.teacher)
        return datasets
