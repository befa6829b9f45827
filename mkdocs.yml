site_name: Stemsmith
strict: true
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
exclude_docs: generate/

theme:
  name: material
  font: false  # Its fonts would be fetched from the network.
  features: [navigation.sections, navigation.footer, toc.integrate, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [site.css]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]

nav:
  - Contents: index.md
  - Tutorials:
      - tutorials/train.md
      - tutorials/fine-tune.md
      - tutorials/musdb.md
      - tutorials/separate.md
  - How to:
      - how-to/from-msst.md
      - how-to/published-models.md
      - how-to/prepare.md
      - how-to/audit.md
      - how-to/new-instrument.md
      - how-to/restoration.md
      - how-to/learning.md
      - how-to/gpus.md
      - how-to/long-runs.md
      - how-to/studies.md
      - how-to/python.md
      - how-to/onnx.md
      - how-to/extending.md
      - how-to/built-in.md
  - Reference:
      - reference/commands.md
      - reference/keys.md
      - reference/model-options.md
      - reference/recipes.md
      - reference/formulas.md
      - reference/python.md
      - reference/config.md
      - reference/runs.md
      - reference/models.md
      - reference/datasets.md
      - reference/augmentations.md
      - reference/losses.md
      - reference/metrics.md
      - reference/reports.md
      - reference/separation.md
      - reference/fine-tuning.md
      - reference/gradients.md
      - reference/performance.md
      - reference/measurements.md
      - reference/architecture.md
