site_name: Starfeed
site_dir: build/site
strict: true
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
hooks: [docs/site_hooks.py]
exclude_docs: "/*.py"
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
nav:
  - index.md
  - From images to results:
      - install.md
      - first-model.md
      - correcting.md
      - volumes.md
      - mixed-sources.md
      - annotations.md
      - checking.md
      - export.md
  - Feeding a training:
      - training.md
      - stardist-model.md
      - from-stardist.md
      - better-model.md
      - devices.md
      - scaling.md
      - object-storage.md
  - Reference for data:
      - pairing.md
      - formats.md
      - masks.md
      - outlines.md
      - classes.md
      - preparation.md
      - splits.md
      - sources.md
      - large-data.md
  - Reference for batches:
      - configuration.md
      - augmentations.md
      - generated-cells.md
      - targets.md
      - python.md
      - cpp.md
      - opencl.md
      - fleets.md
  - Reference for models:
      - predicting.md
      - models.md
      - decoding.md
      - scores.md
      - records.md
      - stardist.md
  - The project:
      - performance.md
      - architecture.md
      - contributing.md
      - changelog.md
