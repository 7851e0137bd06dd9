site_name: tensormill
use_directory_urls: false  # The site then also works as plain files.
hooks: [docs/tools/site.py]
exclude_docs: tools/
extra_css: [site.css]
validation:
  omitted_files: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Notebooks: notebooks/index.md
  - Pipelines:
      - Map: map.md
      - Infer: infer.md
      - Episodes:
          - episodes.md
          - episode-spec.md
          - episode-labels.md
          - recordings.md
          - logger-tables.md
      - Media: media.md
      - Corpus: corpus.md
      - Simulate: simulate.md
      - Positions: positions.md
      - own-pipeline.md
  - Using a dataset:
      - training.md
      - exports.md
      - versions.md
  - Running builds:
      - guarantees.md
      - changes.md
      - clusters.md
      - buckets.md
      - upgrading.md
  - Reference:
      - command-line.md
      - api.md
      - Toolkit: toolkit.md
      - inputs.md
      - rows.md
      - format.md
      - performance.md
  - Development:
      - architecture.md
      - contributing.md
