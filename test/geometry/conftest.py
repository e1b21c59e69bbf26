import sys
from pathlib import Path

# The synthetic depth scenes are in benchmarks/, which is not installed. The built package must come first.
sys.path.append(str(Path(__file__).resolve().parents[2]))
