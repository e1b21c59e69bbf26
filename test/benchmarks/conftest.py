import sys
from pathlib import Path

# The benchmarks are not installed. The root goes last, behind the built package.
sys.path.append(str(Path(__file__).resolve().parents[2]))
