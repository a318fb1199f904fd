site_name: tpusim
site_dir: build/site
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            heading_level: 3
            show_source: false
            show_bases: false
            inherited_members: true
            separate_signature: true
            docstring_style: null
            filters: ["!^_"]
nav:
  - index.md
  - Tutorial:
      - tutorial/first-kernel.md
      - tutorial/walkthrough.md
  - How-to guides:
      - how-to/install.md
      - how-to/python.md
      - how-to/run-kernel.md
      - how-to/pytest.md
      - how-to/profile.md
      - how-to/advice.md
      - how-to/sweeps.md
      - how-to/viewer.md
      - how-to/debugging.md
      - how-to/goldens.md
      - how-to/passes.md
      - how-to/slices.md
      - how-to/mpmd.md
      - how-to/sparse-core.md
      - how-to/mxfp4.md
  - Reference:
      - reference/glossary.md
      - reference/python.md
      - reference/command-line.md
      - reference/reports.md
      - reference/errors.md
      - Error codes:
          - reference/errors/E0200.md
          - reference/errors/E1001.md
          - reference/errors/E2001.md
          - reference/errors/E2002.md
          - reference/errors/E2003.md
      - reference/support.md
      - reference/devices.md
      - reference/device-keys.md
      - reference/compat.md
      - reference/compat-costs.md
      - reference/mxfp4-costs.md
      - reference/numerics.md
      - reference/layouts.md
      - reference/passes.md
      - reference/instructions.md
      - reference/accuracy.md
      - reference/production.md
      - reference/speed.md
      - reference/limits.md
  - Design:
      - design/compiler.md
      - design/programs.md
      - design/simulator.md
