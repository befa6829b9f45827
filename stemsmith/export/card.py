"""An export's README.md, which the Hugging Face Hub shows as its model card."""

from pathlib import Path
from typing import Any

import jinja2
import yaml
from ml_collections import ConfigDict
from torch import nn

from stemsmith import __version__
from stemsmith.config.stems import model_stems, output_stems
from stemsmith.evaluation.report.paper_table import in_markdown
from stemsmith.export.card_scores import CardScores
from stemsmith.export.msst_config import without_folders
from stemsmith.models.factory import has_own_network
from stemsmith.published.catalogue import catalogue
from stemsmith.utils.downloads.hub import split_address
from stemsmith.utils.errors import UserError
from stemsmith.utils.tables import format_score

CARD = "README.md"
# Of the catalogue's licences, those that the Hub has an identifier for.
_HUB_LICENCES = ("mit", "apache-2.0", "gpl-3.0", "cc-by-4.0", "cc-by-sa-4.0", "cc-by-nc-4.0", "cc-by-nc-sa-4.0")


def model_card(
    title: str, network: nn.Module, config: ConfigDict, weights: str, scores: CardScores | None, uvr_hash: str | None
) -> str:
    """`weights` is their file's name. Without a `uvr_hash`, the card says that those apps cannot run it."""
    if strange := [stem for stem in (scores.stems if scores else ()) if not model_stems(config).find(stem)]:
        raise UserError(f"--scores has {', '.join(strange)}, which this model does not give. Use this model's report.")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["text"] = in_markdown
    templates.filters["score"] = format_score
    return templates.get_template("card.md.jinja").render(
        front_matter=yaml.safe_dump(_front_matter(title, config, scores), sort_keys=False),
        title=title,
        config=config,
        base_model=without_folders(config.training.base_model),
        stems=output_stems(config),
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        needs_code=has_own_network(config),
        weights=weights,
        scores=scores,
        metrics=list(dict.fromkeys(metric for row in scores.stems.values() for metric in row)) if scores else [],
        uvr_hash=uvr_hash,
        version=__version__,
    )


def _front_matter(title: str, config: ConfigDict, scores: CardScores | None) -> dict[str, Any]:
    training = config.training
    tags = ["music-source-separation", training.model_type, *output_stems(config)]
    fields: dict[str, Any] = {"library_name": "stemsmith", "pipeline_tag": "audio-to-audio", "tags": tags}
    if licence := training.base_licence:
        fields["license"] = licence.lower() if licence.lower() in _HUB_LICENCES else "other"
    base = catalogue().get(training.base_model or "")
    if (address := base.weights if base else training.base_model or "").startswith("hf://"):
        fields["base_model"] = split_address(address)[0]
    if scores and scores.test_set:
        figures = [
            {"type": metric, "name": f"{metric} of {stem}", "value": round(value, 2)}
            for stem, row in scores.stems.items()
            for metric, value in row.items()
            if value is not None
        ]
        dataset = {"name": scores.test_set, "type": "unknown"}  # The type would be a dataset's id on the Hub.
        result = {"task": {"type": "audio-to-audio"}, "dataset": dataset, "metrics": figures}
        fields["model-index"] = [{"name": title, "results": [result]}]
    return fields
