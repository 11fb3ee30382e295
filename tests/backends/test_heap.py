import platform
import subprocess
import sys

import pytest

# Every other block stays, so a heap could not shrink over the ones that are freed.
FREEING = """
import psutil
from evenhand._backends.memory import without_holes
from evenhand._cli import keep_freed_memory

keep_freed_memory()
with without_holes():
    blocks = [bytes([number]) * 2**20 for number in range(200)]
    full = psutil.Process().memory_info().rss
    del blocks[::2]
    print((full - psutil.Process().memory_info().rss) // 2**20)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's heap")
def test_training_hands_freed_blocks_back_even_under_the_command():
    assert int(subprocess.check_output([sys.executable, "-c", FREEING])) > 80
