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
  - Starting: [tutorial.md, concepts.md, how-to.md, ignite.md]
  - Coming from elsewhere: [book.md, migration.md, from-sb3.md]
  - Training: [agents.md, runs.md, own-parts.md, units.md, masks.md, logs.md, games.md]
  - After training: [deploy.md, studies.md]
  - Trouble: [troubleshooting.md, diagnostics.md, speed.md]
  - Other methods: [policies.md, beyond-rainbow.md, exploration.md, offline.md, distributed.md]
  - Measurements: [results.md, defaults.md, performance.md]
  - Going inside: [extending.md, architecture.md, formats.md, CHANGELOG.md]
