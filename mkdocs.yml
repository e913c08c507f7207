# `mkdocs serve` shows the site; `mkdocs build` writes it to site/. Any warning is an error.
site_name: speedtrap
strict: true
use_directory_urls: false # So that the built site also opens from a folder.
exclude_docs: /tools/
hooks: [docs/tools/hooks.py]
watch: [README.md]
extra_css: [site.css]

theme:
  name: material
  font: false # No page fetches anything from another host.
  palette: { primary: blue grey, accent: deep orange }
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - tables
  - toc: { permalink: true, slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } }
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: !relative $config_dir/src/speedtrap/ops
      check_paths: true
      dedent_subsections: true

# hooks.py adds every other page under docs/ as the section "Manual".
nav:
  - index.md
  - Tutorial:
      - tutorial/index.md
      - tutorial/lanes.md
      - tutorial/v0.md
      - tutorial/v1.md
      - tutorial/v2.md
      - tutorial/v3.md
      - tutorial/v4.md
      - tutorial/v5.md
      - tutorial/v6.md
      - tutorial/v7.md
      - tutorial/v8.md
      - tutorial/v9.md
      - tutorial/hopper.md
      - tutorial/attention.md
      - tutorial/exercises.md
      - tutorial/measuring.md
