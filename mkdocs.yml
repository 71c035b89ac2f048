site_name: Conjugant
strict: true
theme:
  name: readthedocs
  highlightjs: false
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
  - index.md
  - tutorial.md
  - which-model.md
  - Recipes:
      - recipes/trial-with-covariates.md
      - recipes/two-way-design.md
      - recipes/pupils-in-schools.md
      - recipes/meta-analysis.md
      - recipes/difference-in-differences.md
      - recipes/curve.md
      - recipes/yes-or-no-outcome.md
      - recipes/counts-with-exposure.md
  - How to:
      - regression.md
      - formulas.md
      - questions.md
      - priors.md
      - choosing.md
      - families.md
      - clusters.md
      - multilevel.md
      - groups.md
      - online.md
      - multivariate-normal.md
      - imputation.md
      - counts.md
      - experiments.md
      - files.md
      - columns.md
      - reports.md
  - Recipes:
      - recipes/weighted-poll.md
      - recipes/ab-test-from-events.md
      - recipes/missing-cells.md
  - With other tools:
      - dask.md
      - scikit-learn.md
      - arviz.md
      - coming-from.md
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
