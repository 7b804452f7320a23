site_name: fastreg
theme:
  font: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            allow_inspection: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            members_order: source
markdown_extensions:
  - pymdownx.superfences
nav:
  - Install: index.md
  - tour.md
  - formulas.md
  - data.md
  - inference.md
  - contrasts.md
  - clusters.md
  - panels.md
  - instruments.md
  - binary.md
  - glm.md
  - choices.md
  - weights.md
  - change.md
  - penalties.md
  - many.md
  - windows.md
  - scans.md
  - tables.md
  - plots.md
  - saving.md
  - embedding.md
  - migrating.md
  - accuracy.md
  - performance.md
  - architecture.md
  - reference.md
