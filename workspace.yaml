# For `dagster dev -w workspace.yaml`. It shows the home at SHORTLIST_HOME, or else ./shortlist-home.
load_from:
  - python_module:
      module_name: shortlist.orchestration.definitions
      location_name: shortlist
