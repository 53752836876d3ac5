"""Time each kernel's value and gradient on one core: against plain JAX, and against its floor.

python benchmarks/kernels.py [jax | floors]
"""

import ctypes
import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
if sys.platform == "linux":
    # Keep freed memory (M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX), or page faults would dominate JAX's time.
    for option, value in ((-1, 2**31 - 1), (-4, 0), (-8, 1)):
        ctypes.CDLL(None).mallopt(option, value)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

if __name__ == "__main__":
    if "floors" not in sys.argv:
        import kernels_against_jax

        kernels_against_jax.main()
    if "jax" not in sys.argv:
        import kernels_against_floors

        kernels_against_floors.main()
