site_name: cdeeponet
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
nav:
  - Quick start: index.md
  - data.md
  - tables.md
  - meshes.md
  - trajectories.md
  - few-runs.md
  - your-model.md
  - models.md
  - guarantees.md
  - points.md
  - results.md
  - questions.md
  - hand-over.md
  - command-line.md
  - large-jobs.md
  - plugins.md
  - any-model.md
  - api.md
  - benchmarks.md
  - reproduction.md
  - architecture.md
  - format.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 4
            members_order: source
