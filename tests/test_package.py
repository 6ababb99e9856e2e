import subprocess
import sys

IMPORT = """
import sys, warnings
import chex, jax, optax, scipy.linalg, scipy.ndimage, scipy.optimize, scipy.special
before = dict(jax.config.values), list(warnings.filters)
import pacbayes_jax
assert {name: jax.config.values[name] for name in before[0]} == before[0]
assert warnings.filters == before[1]
print(sorted({"sklearn", "pyarrow", "matplotlib", "pandas"} & sys.modules.keys()))
"""


def test_importing_changes_no_setting_and_loads_nothing_heavy():
    done = subprocess.run([sys.executable, "-c", IMPORT], capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "[]\n")
