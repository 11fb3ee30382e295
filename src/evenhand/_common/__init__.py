"""What every layer uses: errors, safe writes, progress and the process group."""
