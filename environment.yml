# From the checkout: conda env create -f environment.yml && conda activate reidkit
name: reidkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - --editable .[slurm]
