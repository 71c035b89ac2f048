site_name: Conjugant
strict: true
theme:
  name: readthedocs
  highlightjs: false
hooks:
  - docs/theme/hooks.py
extra_css:
  - theme/tables.css
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            heading_level: 3
            members_order: source
nav:
  - Start:
      - index.md
      - tutorial.md
      - which-model.md
      - coming-from.md
  - Recipes:
      - recipes/trial-with-covariates.md
      - recipes/two-way-design.md
      - recipes/pupils-in-schools.md
      - recipes/meta-analysis.md
      - recipes/difference-in-differences.md
      - recipes/yes-or-no-outcome.md
      - recipes/counts-with-exposure.md
      - recipes/curve.md
      - recipes/weighted-poll.md
      - recipes/ab-test-from-events.md
      - recipes/missing-cells.md
  - Fit a regression:
      - regression.md
      - formulas.md
      - families.md
      - multilevel.md
      - clusters.md
      - groups.md
      - priors.md
  - Ask, check and share:
      - questions.md
      - choosing.md
      - reports.md
  - Count answers and run tests:
      - counts.md
      - experiments.md
  - Fill holes and find correlations:
      - imputation.md
      - multivariate-normal.md
  - Read data:
      - files.md
      - columns.md
  - Stream, scale and connect:
      - online.md
      - dask.md
      - scikit-learn.md
      - arviz.md
  - Mathematics:
      - mathematics.md
      - families-mathematics.md
      - normal-mathematics.md
      - counts-mathematics.md
  - Reference:
      - commands.md
      - api.md
      - limits.md
      - model-files.md
      - benchmarks.md
      - architecture.md
