site_name: vplab
site_description: Booth sessions, model observers and statistics for studies of visual perceptual learning
strict: true # a broken link fails the build
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
plugins: [search]
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.tasklist
  - toc: { permalink: true }
nav:
  - Start:
      - index.md
      - install.md
      - tutorial.md
      - gallery.md
      - glossary.md
  - How to:
      - designs.md
      - scenes.md
      - new-study.md
      - models.md
      - power.md
      - booth.md
      - online.md
      - people.md
      - data.md
      - import.md
      - analyse.md
      - notebook.md
      - simulate.md
      - invariance.md
  - Look up:
      - methods.md
      - results.md
      - formats.md
      - settings.md
      - api.md
      - architecture.md
