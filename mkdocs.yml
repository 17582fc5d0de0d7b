site_name: centroidal
strict: true
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
theme: readthedocs

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            # Two estimators inherit their parameters from scikit-learn's.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            filters: public
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Guides: [guides/trajectory.md, guides/text.md, guides/codebooks.md, guides/curves.md]
  - Topics:
      - labelling.md
      - models.md
      - clustering.md
      - choosing-rows.md
      - pca-and-judges.md
      - files.md
      - commands.md
      - dask.md
      - moving.md
  - Reference: [reference.md, model-file.md, benchmarks.md]
  - Inside: [exactness.md, architecture.md]
