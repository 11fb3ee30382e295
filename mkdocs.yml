site_name: evenhand
site_description: Measure social bias in a language model, repair it, and see what that cost.
site_dir: build/site
use_directory_urls: false  # so that the built pages open from the disk

nav:
  - Tutorial: index.md
  - How to:
      - prompts.md
      - search.md
      - stereotypes.md
      - axes.md
      - data.md
      - classifiers.md
      - runs.md
      - serving.md
      - scale.md
      - compare.md
  - methods.md
  - benchmarks.md
  - results.md
  - reference.md
  - architecture.md
  - changelog.md

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another host
extra_css: [manual.css]

markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}

hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [src, CHANGELOG.md]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
