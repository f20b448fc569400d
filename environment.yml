name: sparseclone
channels:
  - conda-forge
dependencies:
  - python=3.12
  - graph-tool-base>=2.98,<3
  - pip
