site_name: ptan2
strict: true
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: hooks.py
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another host.
markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
extra_css: [style.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { warn_missing_types: false }
            filters: ["!^_", "!state_dict$", "!^forward$", "^__call__$", "^__iter__$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_source: false
# The hook adds the README, the samples' pages and the API reference.
nav:
  - Start: index.md
  - tutorial.md
  - concepts.md
  - how-to.md
  - troubleshooting.md
  - diagnostics.md
  - ignite.md
  - Training: [agents.md, own-parts.md, logs.md, games.md, units.md, defaults.md, runs.md, masks.md, studies.md, deploy.md]
  - speed.md
  - gpu.md
  - extending.md
  - book.md
  - migration.md
  - from-sb3.md
  - Methods: [policies.md, beyond-rainbow.md, exploration.md, offline.md, distributed.md]
  - Reference: [results.md, performance.md, formats.md, architecture.md, CHANGELOG.md]
