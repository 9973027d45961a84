site_name: entropy_ctrl
use_directory_urls: false  # so that site/index.html can be read from disk
exclude_docs: |
  *.py
  __pycache__
hooks: [docs/generate.py]

theme:
  name: material
  font: false  # no request to a font service
  features: [navigation.tabs, navigation.footer, content.code.copy]

extra_css: [extra.css]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [sim, policies, training, ros2_ws/src/entropy_ctrl]
          options:
            extensions: [docs/comments.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            preload_modules: [entropy_sim, entropy_policies, entropy_training]
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_root_full_path: false
            show_labels: false
            show_signature_annotations: true
            show_source: false

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/quick-start.md
      - tutorials/python.md
      - tutorials/own-task.md
      - tutorials/urdf.md
      - tutorials/own-robot.md
  - How-to guides:
      - guides/install.md
      - guides/training.md
      - guides/learners.md
      - guides/identify.md
      - guides/robot-config.md
      - guides/task-files.md
      - guides/logs.md
      - guides/demonstrations.md
      - guides/import.md
      - guides/sweeps.md
      - guides/diagnose.md
      - guides/reports.md
      - guides/launch.md
      - guides/watch.md
      - guides/steer.md
      - guides/hardware.md
      - guides/crazyflie.md
      - guides/car-hardware.md
      - guides/opencat-hardware.md
      - guides/calibrate.md
      - guides/failure-loop.md
      - guides/plugins.md
  - Concepts:
      - concepts/architecture.md
      - concepts/robot-spec.md
      - concepts/monitor.md
      - concepts/improve.md
      - concepts/bptt.md
      - concepts/off-policy.md
      - concepts/mebac.md
      - concepts/efp.md
      - concepts/theory.md
  - Reference:
      - reference/commands.md
      - reference/api.md
      - reference/plugin-api.md
      - reference/settings.md
      - reference/nodes.md
      - reference/policy-file.md
      - reference/description.md
      - reference/bags.md
      - reference/quadrotor.md
      - reference/rotorpy.md
      - reference/vehicle.md
      - reference/opencat.md
      - reference/robot-section.md
      - reference/parameters.md
      - reference/references.md
      - reference/study-tasks.md
      - reference/limits.md
      - reference/glossary.md
  - Results:
      - results/performance.md
      - results/tracking.md
      - results/identification.md
      - results/failures.md
      - results/repair.md
      - results/models.md
      - results/learning.md
      - results/reproduction.md
      - results/efp-reproduction.md
      - results/benchmarks.md
