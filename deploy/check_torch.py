"""Fail an image build unless torch is the expected build: python check_torch.py cu126"""

import sys

import torch

expected_build = sys.argv[1]
actual_build = f"cu{torch.version.cuda.replace('.', '')}" if torch.version.cuda else "cpu"
kernels = (torch._C._cuda_getArchFlags() or "").split() if torch.version.cuda else []
if actual_build != expected_build:
    sys.exit(f"torch is the {actual_build} build, not {expected_build}. Its kernels: {kernels}")
if expected_build == "cu126" and "sm_70" not in kernels:
    sys.exit(f"torch has no kernels for the V100 (sm_70), only {kernels}.")
