site_name: pacbayes_jax
site_description: PAC-Bayes bounds and risk certificates in JAX
copyright: The pacbayes_jax authors. Apache-2.0.

strict: true
use_directory_urls: false # so that the pages open from disk
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - What a certificate means: certificates.md
      - Which guarantee do I need?: guarantees.md
  - Tables:
      - fit.md
      - learners.md
      - command.md
      - File formats: files.md
      - models.md
      - reports.md
  - Reviewing a model:
      - Tutorial: audit-tutorial.md
      - audits.md
      - monitoring.md
  - Your own loop and model:
      - training.md
      - own-parts.md
      - processes.md
      - gradients.md
      - sparse.md
      - networks.md
      - gibbs.md
      - The kernel and devices: scale.md
      - notebooks.md
  - Applications:
      - votes.md
      - policies.md
      - tasks.md
      - ranking.md
      - domains.md
      - annealing.md
      - sampler-examples.md
  - Theory:
      - theorems.md
      - Corrections: corrections.md
      - soundness.md
  - Evidence:
      - benchmarks.md
      - validation.md
      - mutation.md
  - The code:
      - architecture.md
      - API: api/index.md
      - api/models.md
      - api/parts.md
      - api/bounds.md
      - api/networks.md
      - api/gibbs.md
      - api/applications.md

theme:
  name: material
  font: false # the system's own, so that no page loads anything from elsewhere
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [style.css]

markdown_extensions:
  - sane_lists
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that a repository host makes, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/api/extension.py]
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list
            # One entry may describe several arguments.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            line_length: 80
