"""The syncs whose partial files are stored. The stored files depend on these names and bytes."""

from syncing import CHUNK, write_files

NAME = "layers/weights"
WEIGHTS = bytes(range(251)) * 4 * CHUNK  # which compresses well, yet differs from chunk to chunk


def sources(folder):
    """Writes them. For each form of sync, gives its source and its DEST within a folder."""
    write_files(folder, {NAME: WEIGHTS})
    return {"folder": (folder, "."), "file": (folder / NAME, "weights")}
